"""Saturation, through the command."""

import importlib
import json
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[2] / "bench"
EXPECTED = json.loads((BENCH / "egg/expected.json").read_text())


@pytest.fixture
def programs(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module("scaling")


@pytest.fixture
def opt(cli, tmp_path):
    def run(text, *flags):
        done = cli("opt", "-", "--report", tmp_path / "report.json", *flags, input=text)
        return done.stdout, json.loads((tmp_path / "report.json").read_text())

    return run


@pytest.mark.parametrize("name", EXPECTED)
def test_the_bare_engine_gives_exact_counts(cli, name):
    got = json.loads(cli("saturate", BENCH / "egg" / name, "--json").stdout)
    got["saturated"] = got["stop_reason"] == "saturated"
    assert {key: got[key] for key in EXPECTED[name]} == EXPECTED[name]


def test_a_failed_check_is_told_apart_from_a_bad_file(cli):
    start = "(datatype E (V i64))\n(let $a (V 1))\n(let $b (V 2))\n"
    assert "<stdin>:4:8" in cli("saturate", "-", input=start + "(check (= $a $b))", status=3).stderr
    assert "<stdin>:4:1" in cli("saturate", "-", input=start + "(check", status=1).stderr


def test_every_layer_is_optimized_and_two_runs_agree(opt, programs):
    text, report = opt(programs.transformer(24))
    assert "transpose" not in text
    assert {step["verdict"] for step in report["steps"]} == {"proved"}
    assert opt(programs.transformer(24))[0] == text


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--node-limit=1", "growth_limit"),
        ("--match-limit=50", "match_limit"),
        ("--iteration-limit=1", "iteration_limit"),
        ("--time-limit=1e-9", "time_limit"),
    ],
)
def test_a_spent_budget_is_named_and_still_gives_a_program(opt, programs, flag, reason):
    text, report = opt(programs.transformer(2), flag)
    assert report["saturation"]["stop_reason"] == reason
    assert report["cost"]["after"] <= report["cost"]["before"]
    assert "dot_general" in text


def test_saturation_goes_through_a_dearer_form_where_greedy_rewriting_stops(opt, programs):
    # x (w + a b): distributing costs more, until (x a) b replaces x (a b).
    f = programs.Function()
    x, w = f.argument(4, 512), f.argument(512, 512)
    x = f.dot(x, f.apply("add", w, f.dot(f.argument(512, 8), f.argument(8, 512))))
    x = f.apply("negate", f.apply("negate", x))
    greedy, saturated = opt(f.text(x), "--greedy")[1], opt(f.text(x))[1]
    assert {step["verdict"] for step in greedy["steps"] + saturated["steps"]} == {"proved"}
    assert saturated["cost"]["after"] < greedy["cost"]["after"] < greedy["cost"]["before"]
