"""A user's own ops, prices and reasons."""

import json
import sys
import threading

import isoform
import jax.numpy as jnp
import numpy as np
import pytest
from programs import ROOT, lowered, unary

A, V = np.ones((32, 32), np.float32), np.ones((32, 1), np.float32)
CHAIN = lowered(lambda a, b, v: a @ (b @ v), A, A, V)
NPU = ROOT / "examples/accelerator/npu.rules"
LAYER = lowered(lambda x, w, b: jnp.maximum(x @ w + b, 0), A, A, A[0])


def likes_squares(op):
    return 1.0 if op.name == "dot" and 1 in op.shape else 1e-3


def has_square(text):
    return "-> tensor<32x32xf32>" in text


def test_the_price_decides_the_form_and_is_asked_on_the_callers_thread():
    asked = []

    def cost(op):
        asked.append((op, threading.current_thread()))
        return likes_squares(op)

    result = isoform.optimize(CHAIN, cost=cost, assume_in_range=True)
    assert has_square(result.text)
    assert result.report["cost"] == {"before": 2, "after": pytest.approx(1.001), "unit": "own"}
    assert {thread for _, thread in asked} == {threading.current_thread()}
    op = asked[0][0]
    assert (op.name, op.shape, op.dtype, op.is_constant) == ("dot", (32, 1), np.float32, False)
    assert [operand.shape for operand in op.operands] == [(32, 32), (32, 1)]
    assert op.attributes["a_labels"] == [0, -1] and op.seconds > 0


def test_a_kernel_may_be_chosen_by_it_too():
    kernel = isoform.compile(CHAIN, cost=likes_squares, assume_in_range=True)
    assert "dot_associates" in {step["rule"].partition(".")[0] for step in kernel.report["steps"]}
    np.testing.assert_array_equal(kernel(A, A, V), A @ A @ V)


@pytest.mark.parametrize("price", [-1, float("nan"), float("inf"), None, "1"])
def test_a_bad_price_is_an_error_that_names_the_op(price):
    with pytest.raises(isoform.Error, match="cost of dot"):
        isoform.optimize(CHAIN, cost=lambda op: price)


def test_an_exception_of_the_cost_function_reaches_the_caller():
    with pytest.raises(KeyError, match="dot"):
        isoform.optimize(CHAIN, cost=lambda op: {}[op.name])


def test_a_command_may_give_the_prices(cli, tmp_path):
    (tmp_path / "cost.py").write_text(
        "import json, sys\n"
        "for op in map(json.loads, sys.stdin):\n"
        "    print(1 if op['name'] == 'dot' and 1 in op['shape'] else 1e-3, flush=True)"
    )
    flags = ["-", "--assume-in-range", "--cost", f"{sys.executable} cost.py"]
    assert has_square(cli("opt", *flags, input=CHAIN.as_text(), cwd=tmp_path).stdout)
    done = cli("bench", *flags, "--seconds", "0.01", input=CHAIN.as_text(), cwd=tmp_path)
    assert "your choice" in done.stdout and "rank correlation" in done.stdout
    assert (
        "without a price"
        in cli("opt", "-", "--cost", "true", input=CHAIN.as_text(), status=1).stderr
    )


def test_a_score_is_perfect_for_a_price_that_is_the_measure():
    def measure(text):
        return (
            isoform.optimize(text, cost=likes_squares, optimize=False).report["cost"]["before"] / 50
        )

    score = isoform.score(CHAIN, cost=likes_squares, measure=measure, assume_in_range=True)
    assert score["own"]["seconds_per_unit"] == pytest.approx(1 / 50)
    assert score["own"]["error"] < 0.01 and score["own"]["regret"] < 0.01
    assert score["built_in"]["regret"] == pytest.approx(1, abs=0.01)


def test_bench_scores_several_programs(cli):
    path = ROOT / "examples/matrix_chain.mlir"
    score = json.loads(cli("bench", path, path, "--json", "--seconds", "0.01").stdout)
    assert len(score["programs"]) == 2 and "own" not in score
    assert score["programs"][0]["forms"][0]["name"] == "as written"


def on_npu(op):
    return 1 if op.name in ("gemm", "dense_relu") else 100


@pytest.mark.parametrize(
    "emit, call", [("stablehlo", 'stablehlo.composite "npu.dense_relu"'), ("linalg", "call @")]
)
def test_a_declared_op_is_selected_printed_and_kept(emit, call):
    options = {"rules": [NPU], "cost": on_npu, "emit": emit}
    text = isoform.optimize(LAYER, **options).text
    assert text.count(call) == 1
    assert isoform.equal(LAYER, text)
    assert isoform.optimize(text, **options).text == text
    assert isoform.optimize(text, emit=emit).text == text


def test_a_kernel_spells_a_declared_op_out():
    kernel = isoform.compile(LAYER, rules=[NPU], cost=on_npu)
    np.testing.assert_array_equal(kernel(A, A, A[0]), A @ A + 1)


def test_proofs_see_through_a_declared_op():
    op = "op my.shift(x, by: amounts) = pad(x, splat(0), by, -by, 0)\n"
    rule = op + "rule r strict: pad(x, splat({}), lo, -lo, 0) => shift(x, lo)"
    assert [isoform.prove(rule.format(fill))[0].verdict for fill in (0, 1)] == ["proved", "refuted"]


ROUNDED = lowered(lambda x: jnp.floor(jnp.ceil(x)), A)


@pytest.mark.parametrize(
    "rule, options, cause, words",
    [
        ("strict: floor(round_nearest_even(x)) => round_nearest_even(x)", {}, "no_match", "ceil"),
        ("strict: floor(ceil(x)) => ceil(x) when rank(x) == 3", {}, "guard", "rank(x) == 3"),
        ("relaxed: floor(ceil(x)) => ceil(x)", {"numerics": "strict"}, "excluded", "strict"),
        ("strict: floor(y) => negate(ceil(negate(y)))", {}, "price", "more"),
        (
            "strict: floor(negate(negate(y))) => floor(y)",
            {"limits": {"seconds": 1e-9}},
            "budget",
            "stopped early",
        ),
    ],
)
def test_the_report_says_why_a_rule_was_not_used(rule, options, cause, words):
    (entry,) = isoform.optimize(ROUNDED, rules=[f"rule mine {rule}"], **options).report["why_not"]
    assert (entry["rule"], entry["cause"]) == ("mine", cause)
    assert words in entry["reason"]


def test_it_says_so_of_a_built_in_rule_on_request(cli):
    done = cli("opt", "-", "--why", "abs_of_non_negative", input=unary("abs", "4xf32"))
    assert "lower(x) is -inf" in done.stderr
    assert (
        "no rule has that name"
        in cli("opt", "-", "--why", "x", input=unary("abs", "4xf32"), status=1).stderr
    )
