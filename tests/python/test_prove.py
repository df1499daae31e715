import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import isoform
import pytest

ROOT = Path(__file__).parents[2]


def prove(cli, text, status):
    (entry,) = json.loads(cli("prove", "-", "--json", input=text, status=status).stdout)
    return entry


@pytest.fixture(scope="module")
def library(cli):
    return cli("prove", "--json", status=None, timeout=900).stdout


def test_every_built_in_rule_is_proved(library):
    entries = json.loads(library)
    assert [entry for entry in entries if entry["verdict"] != "proved"] == []
    assert len({entry["rule"].partition(".")[0] for entry in entries}) >= 120


def test_the_rule_list_is_current(library):
    script = [sys.executable, ROOT / "scripts/list_rules.py"]
    page = subprocess.run(script, input=library, capture_output=True, text=True, check=True).stdout
    assert page == (ROOT / "docs/rule-list.md").read_text(), "its first lines say how to renew it"


@pytest.mark.parametrize(
    "name, verdict, status",
    [
        ("sound", "proved", 0),
        ("unsound", "refuted", 3),
        ("ported/proved", "proved", 0),
        ("ported/refuted", "refuted", 3),
    ],
)
def test_identities_get_their_verdicts(cli, name, verdict, status):
    path = ROOT / f"tests/verify/{name}.rules"
    entries = json.loads(cli("prove", path, "--json", status=status).stdout)
    names = re.findall(r"^rule (\w+)", path.read_text(), re.MULTILINE)
    assert {entry["rule"]: entry["verdict"] for entry in entries} == dict.fromkeys(names, verdict)


def test_a_counterexample_shows_both_sides(cli):
    entry = prove(cli, "rule r strict: add(x, splat(0)) => x when element(x) == f32", 3)
    assert "x = f32[] -0" in entry["counterexample"]
    assert re.search("left side is 0.* right side is -0", entry["counterexample"])


@pytest.mark.parametrize(
    "rule",
    [
        "slice(x, s, e, 1) => x when any(s > e)",
        "add(x, splat(c)) => x when c < 0 and c > 0",
        "exponential(x) => x when is_integer(x)",
    ],
)
def test_a_rule_that_never_applies_is_not_proved(cli, rule):
    entry = prove(cli, f"rule r strict: {rule}", 3)
    assert entry["verdict"] == "unknown"
    assert "no case" in entry["reason"]


def test_a_scope_that_holds_no_case_is_no_proof(cli):
    rule = """rule r strict:
      transpose(transpose(transpose(transpose(transpose(x, p), q), r), s), t)
        => transpose(x, p[q[r[s[t]]]])
      when rank(x) == 4 and p[0] + q[0] + r[0] + s[0] + t[0] < 15"""
    assert "too many to go through" in prove(cli, rule, 3)["reason"]


def test_a_true_rule_without_a_proof_is_unknown(cli):
    rule = "rule r strict: minimum(tanh(x), splat(2)) => tanh(x)"
    entry = prove(cli, rule, 3)
    assert entry["verdict"] == "unknown"
    assert "random trials" in entry["reason"]


@pytest.mark.parametrize(
    "rule",
    [
        # Two NaNs may have different bits.
        "strict: select(p, bitcast_convert(x, i32), z) => select(p, bitcast_convert(y, i32), z)"
        " let p = and(compare(x, x, NE), compare(y, y, NE))"
        " when element(x) == f32 and element(y) == f32",
        # f16 cannot count past 2048.
        "relaxed: convert(iota(0, n, f16), f32) => iota(0, n, f32)",
        # Over the reals, the 1 remains.
        *(
            f"relaxed: subtract(add(add(x, splat(1)), splat({large})), splat({large})) => x"
            " when element(x) == f32"
            for large in ("1e10", "1e30")
        ),
    ],
)
def test_a_rule_that_is_wrong_by_a_hair_is_not_proved(cli, rule):
    assert prove(cli, f"rule r {rule}", 3)["verdict"] != "proved"


@pytest.mark.parametrize("combiner", ["add", "maximum"])
@pytest.mark.parametrize(
    "via, verdict",
    [
        ("via i -> n - 1 - i, j -> n - 1 - j", "proved"),
        ("via i -> i, j -> j", "unknown"),
        ("via i -> i ++ i, j -> [j[7]]", "unknown"),
        ("", "unknown"),
    ],
)
def test_via_pairs_terms_only_if_it_is_right(cli, combiner, via, verdict):
    rule = f"""rule r strict:
      reduce(gather(x, reverse(iota(0, n, i64), [0]), 0), v, [0], {combiner})
        => reduce(x, v, [0], {combiner})
      when rank(x) == 1 and all(n == shape(x)) and n[0] < 1000000 and element(x) == f32 {via}"""
    assert prove(cli, rule, 0 if verdict == "proved" else 3)["verdict"] == verdict


@pytest.mark.parametrize(
    "rule",
    [
        "relaxed: divide(x, splat(7)) => multiply(x, splat(0.1428)) when element(x) == f32",
        "relaxed: convert(iota(0, n, f16), f32) => iota(0, n, f32)",
        "strict: reduce(convert(p, i32), splat(0), a, add)"
        " => convert(reduce(convert(p, i16), splat(0), a, add), i32) when element(p) == i1",
        # The prover gives up on a size that is used as a length, and on an index map.
        "strict: reverse(x, [0]) => x when len(range(shape(x)[0])) > 1",
        "strict: negate(reindex(x, s, m)) => reindex(x, s, m)",
    ],
)
def test_a_false_rule_that_the_prover_cannot_settle_is_refuted_by_trials(rule):
    assert isoform.prove(f"rule r {rule}")[0].verdict == "refuted"


def test_prove_takes_a_path_or_text_and_raises_only_for_bad_syntax(tmp_path):
    text = "rule a strict: abs(abs(x)) => abs(x)\nrule b strict: abs(x) => x"
    (path := tmp_path / "mine.rules").write_text(text)
    for source in (text, path, str(path)):
        proofs = isoform.prove(source)
        assert [(p.name, p.verdict) for p in proofs] == [("a", "proved"), ("b", "refuted")]
    with pytest.raises(isoform.Error, match="1:"):
        isoform.prove("rule a strict: abs(x => x")


def test_a_proof_is_cached_until_anything_that_it_rests_on_changes(cli, tmp_path):
    cache = tmp_path / "cache"
    environment = os.environ | {"ISOFORM_CACHE_DIR": str(cache), "ISOFORM_CACHE_MB": "10"}

    def run(factor, status):
        text = f"define same_again(x) = multiply(x, splat({factor}))\n"
        text += "rule r strict: negate(x) => negate(same_again(x))"
        cli("prove", "-", input=text, env=environment, status=status)
        return {entry: entry.stat().st_ino for entry in cache.iterdir()}

    first = run(1, 0)
    assert len(first) == 1
    assert run(1, 0) == first
    assert len(run(2, 3)) == 2


def highest_rank(entry):
    ranks = re.findall(r"ranks up to (\d)", entry["scope"])
    return math.inf if "every rank" in entry["scope"] else int(max(ranks))


def test_most_built_in_rules_hold_at_every_rank(library):
    ranks = [highest_rank(entry) for entry in json.loads(library)]
    assert ranks.count(math.inf) >= max(295, len(ranks) / 2)


@pytest.mark.parametrize(
    "rule",
    [
        "pad(x, v, 0, 0, 0) => x",
        "transpose(transpose(x, p), q) => transpose(x, p[q])",
        "dot(a, b, la, lb, f32) => dot(b, a, lb, la, f32) when len(la) > 1",
        "gather(negate(x), i, k) => negate(gather(x, i, k))",
    ],
)
def test_a_rule_that_treats_its_axes_apart_holds_at_every_rank(cli, rule):
    assert highest_rank(prove(cli, f"rule r strict: {rule}", 0)) == math.inf


def test_a_rule_that_fails_only_at_a_high_rank_is_not_said_to_hold_at_every_rank(cli):
    path = ROOT / "tests/verify/high_rank.rules"
    entries = json.loads(cli("prove", path, "--json", status=None).stdout)
    assert len(entries) == path.read_text().count("\nrule ")
    assert [entry["rule"] for entry in entries if "every rank" in entry.get("scope", "")] == []


def test_affine_simplifies(cli):
    assert cli("affine", "(d0) -> ((d0 floordiv 4) * 4 + d0 mod 4)").stdout == "(d0) -> (d0)\n"


@pytest.mark.parametrize(
    "a, b, verdict",
    [
        ("d0 ceildiv 8", "(d0 + 7) floordiv 8", "proved"),
        ("d0 floordiv 2 + (d0 + 1) floordiv 2", "d0", "proved"),
        ("(d0 floordiv s0) * s0 + d0 mod s0", "d0", "proved"),
        ("(d0 + s0 * d1) mod s0", "d0 mod s0", "proved"),
        ("(-d0) floordiv 2", "-(d0 floordiv 2)", "refuted"),
        ("d0 mod 1000003", "d0 mod 1000033", "refuted"),
    ],
)
def test_affine_compares(cli, a, b, verdict):
    maps = [f"(d0, d1)[s0] -> ({result})" for result in (a, b)]
    assert cli("affine", *maps, status=0 if verdict == "proved" else 3).stdout.startswith(verdict)


@pytest.mark.parametrize(
    "result, message",
    [
        ("d0 * d1", "product"),
        ("d0 floordiv d1", "dimension"),
        ("d0 mod 0", "positive|zero"),
        ("d0 * 99999999999999999999", "too large"),
    ],
)
def test_affine_refuses(cli, result, message):
    assert re.search(message, cli("affine", f"(d0, d1) -> ({result})", status=1).stderr)
