"""A step with a premise is checked in each call, and the written form stands by."""

import json
import pickle

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from accuracy import (
    F32,
    build,
    convolve,
    differences,
    error,
    error_of,
    in_f64,
    lower,
    normal,
    readings,
    rules_of,
    run,
)
from mlir_programs import through_mlir_opt
from numpy.testing import assert_array_equal


def chain(a, b, v):
    return a @ b @ v


def filled(a, b, v):
    return [np.full(s, x, F32) for s, x in (((255, 256), a), ((256, 256), b), ((256, 2), v))]


ORDINARY = [normal(255, 256), normal(256, 256), normal(256, 2)]
CANCELLING = [differences(256), readings(256, 256), normal(256, 2)]
WITH_INFINITY = filled(0.5, 1, 1)
WITH_INFINITY[0][:, 1], WITH_INFINITY[2][0] = -1, -np.inf
HARD = {
    "cancels": CANCELLING,
    "overflows": filled(1e-20, 1e20, 1e20),
    "vanishes": filled(1e25, 1e-25, 1e-25),
    "is subnormal": filled(1e18, 3e-22, 1e-22),
    "is infinite": WITH_INFINITY,
}


@pytest.fixture(scope="module")
def chains():
    """With checks, on trust, and as written."""
    options = [{}, {"assume_in_range": True}, {"optimize": False}]
    return [build(chain, *ORDINARY, **each) for each in options]


@pytest.mark.parametrize("name", HARD)
def test_a_call_gives_the_written_form_where_a_premise_fails(chains, name):
    checked, trusting, written = (kernel(*HARD[name]) for kernel in chains)
    assert_array_equal(checked, written)
    assert not np.allclose(trusting, written, rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    "draw",
    [
        normal,
        lambda *shape: normal(*shape, scale=1e4),
        lambda *shape: normal(*shape, scale=1e-4),
        lambda *shape: normal(*shape, mean=3),
        lambda *shape: np.maximum(normal(*shape), 0),
    ],
)
def test_ordinary_data_takes_the_fast_form(chains, draw):
    for _ in range(10):
        arrays = [draw(*a.shape) for a in ORDINARY]
        checked, trusting, written = (kernel(*arrays) for kernel in chains)
        assert_array_equal(checked, trusting)
        assert (checked != written).any()


def test_the_report_has_each_premise_and_its_price(chains):
    checked, trusting, _ = (kernel.report for kernel in chains)
    assert "do not cancel (checked in each call)" in checked["steps"][0]["assumed"]
    assert "do not cancel (taken on trust)" in trusting["steps"][0]["assumed"]
    assert checked["steps"][0]["direction"] == "forwards"
    assert trusting["cost"]["after"] < checked["cost"]["after"] < checked["cost"]["before"] / 5


def test_the_report_has_the_ranges_that_a_step_relied_on():
    steps = build(lambda x: jnp.minimum(jnp.tanh(x * 1.0), 2), normal(64)).report["steps"]
    assert {s["assumed"] for s in steps} == {"", "a is NaN or in [-1, 1]"}


def test_trust_is_part_of_the_cache_key():
    source = lower(chain, *ORDINARY)
    trusting, checked = (isoform.compile(source, assume_in_range=on) for on in (True, False))
    assert error(checked(*CANCELLING), trusting(*CANCELLING)) > 1e-4


def test_a_stored_kernel_keeps_its_check(chains, cli, tmp_path):
    (tmp_path / "p.mlir").write_text(lower(chain, *ORDINARY).as_text())
    cli("compile", tmp_path / "p.mlir", "-o", tmp_path / "p.so")
    for kernel in (pickle.loads(pickle.dumps(chains[0])), isoform.load(tmp_path / "p.so")):
        assert error(kernel(*CANCELLING), in_f64(chain, *CANCELLING)) < 1e-6


D, W = differences(256), normal(255, 2)
SMALL_D, SMALL_W = differences(16), normal(15, 2)
LOW_RANK = [np.round(normal(*shape, scale=200)) for shape in ((512, 4), (4, 512))]
CANCELS = {
    "two weights": (lambda x: (x @ D.T) @ W, [readings(256, 256)]),
    "small weights": (lambda x: (x @ SMALL_D.T) @ SMALL_W, [readings(4096, 16)]),
    "with a bias": (lambda x: (x @ D.T + 1) @ W, [readings(256, 256)]),
    "a mean": (lambda x, d: (x @ d.T).mean(0), [readings(512, 256), D]),
    "a biased mean": (
        lambda x, w: (x @ w - 101325).mean(0),
        [readings(512, 256), np.eye(256, dtype=F32)],
    ),
    "high and low": (
        lambda d, high, low: d @ high + d @ low,
        [D, readings(256, 64), normal(256, 64, scale=1e-3)],
    ),
    "a low rank": (
        lambda x, w, a, b: x @ (w + 0.5 * (a @ b)),
        [normal(4, 512), 1 - np.matmul(*LOW_RANK) / 2, *LOW_RANK],
    ),
    "under a function": (lambda d, x, w: jnp.tanh(0.01 * (d @ x @ w)).T, CANCELLING),
    "twice over": (lambda d, x, w: d[1:, 1:] @ (d @ x @ w + 3), CANCELLING),
    "also a result": (lambda d, x, w: (d @ x @ w) + 0 * (x @ w)[1:], CANCELLING),
    "a slice of it": (lambda d, x, w: (lambda y: y[:9] + 0 * y.max())(d @ x @ w), CANCELLING),
    "in a loop": (
        lambda d, x, w: jax.lax.fori_loop(0, 2, lambda _, y: y + d @ x @ w, jnp.zeros((255, 2))),
        CANCELLING,
    ),
}


@pytest.mark.parametrize("name", CANCELS)
def test_exact_differences_are_not_rounded_first(name):
    function, arrays = CANCELS[name]
    with jax.enable_x64(True):
        want = in_f64(function, *arrays)
    assert error(build(function, *arrays)(*arrays), want) < 3e-6
    assert error(build(function, *arrays, assume_in_range=True)(*arrays), want) > 3e-5


def test_small_weights_that_cancel_each_other_are_not_hidden_by_folding():
    d, table, w = differences(16), readings(16, 16), normal(16, 2)
    x = np.round(normal(4096, 15, scale=2))

    def chain(x):
        return x @ d @ table @ w

    assert error_of(chain, x) <= error_of(chain, x, optimize=False)


@pytest.mark.parametrize("trusting", [False, True])
@pytest.mark.parametrize("careful", [0, 1])
def test_the_careful_of_two_forms_is_not_replaced(trusting, careful):
    x, w = readings(16, 64), normal(64, 32)
    y = np.full_like(x, 101325)

    def both(x, y, w):
        forms = (x - y) @ w, x @ w - y @ w
        return *forms[:: 1 - 2 * careful], x @ w, y @ w

    got = build(both, x, y, w, assume_in_range=trusting)(x, y, w)
    assert error(got[careful], (x.astype(float) - y) @ w) < 1e-6


def test_the_careful_of_two_convolutions_is_not_replaced():
    x, w = readings(1, 8, 8, 4), normal(3, 3, 4, 4)
    y = np.full_like(x, -101325)

    def both(x, y, w):
        apart = convolve(x, w), convolve(y, w)
        return convolve(x + y, w), apart[0] + apart[1], *apart

    got = build(both, x, y, w, assume_in_range=True)(x, y, w)[0]
    assert error(got, convolve(x + y, w)) < 1e-6


def test_a_value_that_stands_for_two_forms_serves_each_user():
    def both(d, x, w):
        return jnp.concatenate([d @ (x @ w), d @ x @ w])

    got = build(both, *CANCELLING)(*CANCELLING)
    assert error(got[255:], in_f64(chain, *CANCELLING)) < 1e-6


def test_winograd_falls_back_for_an_input_that_is_not_finite():
    w, bias, x = normal(3, 3, 64, 64), normal(64), normal(1, 16, 16, 64)
    layer = lambda x: jnp.maximum(convolve(x, w, "SAME") + bias, -5)  # noqa: E731
    kernel, written = build(layer, x), build(layer, x, optimize=False)
    assert "winograd" in rules_of(kernel) and (kernel(x) != written(x)).any()
    for extreme in (np.inf, 3e38):
        x[0, 5, 5:7, 0] = extreme, 0
        assert_array_equal(kernel(x), written(x))


def test_range_analysis_settles_a_premise():
    w, x = normal(3, 3, 64, 64), np.zeros((1, 16, 16, 64), np.uint8)
    kernel = build(lambda x: convolve(x.astype(F32), w, "SAME"), x)
    (step,) = (s for s in kernel.report["steps"] if s["rule"] == "winograd")
    assert "in [-1e+18, 1e+18]" in step["assumed"] and "checked" not in step["assumed"]
    assert not any("convolution" in each["name"] for each in kernel.report["kernels"])


@pytest.mark.parametrize("emit", ["stablehlo", "linalg"])
def test_optimize_prints_the_check_and_a_second_pass_leaves_it(emit):
    source = lower(chain, *ORDINARY)
    text = isoform.optimize(source, emit=emit).text
    again = isoform.optimize(text, emit=emit)
    assert not {"dot_associates"} & {step["rule"] for step in again.report["steps"]}
    for program in (through_mlir_opt(text) if emit == "linalg" else text, again.text):
        got = isoform.compile(program, cache=False)(*CANCELLING)
        assert error(got, in_f64(chain, *CANCELLING)) < 1e-6
    assert "case" not in isoform.optimize(source, emit=emit, assume_in_range=True).text


SKIP = """rule skip_zeros relaxed:
  multiply(x, splat(0)) => splat(0)
  assuming finite(x)
rule positive strict:
  maximum(tanh(x), tanh(abs(x))) => tanh(x)
  assuming within(x, 1, inf)
"""


@pytest.mark.parametrize("hard", [-2, np.nan])
def test_a_rule_file_may_state_a_premise_on_a_range(hard):
    def function(x, y):
        z = x @ y
        return jnp.maximum(jnp.tanh(z), jnp.tanh(abs(z))), jnp.exp(z) * 0

    x, y = np.ones((64, 64), F32), np.eye(64, dtype=F32)
    kernel = build(function, x, y, rules=[SKIP])
    assert {"skip_zeros", "positive"} <= rules_of(kernel)
    for element in (1.5, hard):
        x[3, 4] = element
        for got, want in zip(
            kernel(x, y), build(function, x, y, optimize=False)(x, y), strict=True
        ):
            assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("clause", "message"),
    [
        ("relaxed: abs(x) => x assuming positive(x)", "this is not a premise"),
        ("relaxed: abs(x) => x assuming finite(abs(x))", "takes a variable of the left side"),
        ("relaxed: abs(x) => x assuming finite(x) unless true", "only 'stable' takes"),
        ("strict: abs(x) => x assuming stable", "a strict one never"),
        ("relaxed: abs(x) => x when is_rounded(negate(x))", "takes a part of the left side"),
    ],
)
def test_a_wrong_premise_is_named(cli, clause, message):
    assert message in cli("prove", "-", input=f"rule mine {clause}", status=1).stderr


def test_a_premise_is_no_licence_for_more_than_it_says(cli):
    rule = "rule mine strict: abs(x) => x assuming within(x, -1, 5)"
    assert "refuted" in cli("prove", "-", input=rule, status=3).stdout


LOSSY = """rule expand relaxed:
  multiply(subtract(x, y), z) => subtract(multiply(x, z), multiply(y, z))
"""


def reuses_products(x, y, z):
    return (x - y) * z, x * z, y * z


def test_large_elements_that_are_masked_later_hide_no_cancellation():
    d, x, w = differences(256), readings(256, 256), normal(256, 2)
    x[::20] = 0
    is_whole = (np.abs(d) @ (x[:, :1] == 0) == 0).astype(F32)
    assert error_of(lambda d, x, w, m: d @ x @ w * m, d, x, w, is_whole) < 1e-5


def test_a_large_pixel_does_not_leak_through_a_pruned_filter():
    w, x = normal(3, 3, 64, 64, scale=0.04), normal(1, 16, 16, 64)
    w[normal(*w.shape) > 0.5], x[0, 5, 5, 0] = 0, 1e6
    assert "winograd" not in rules_of(build(lambda x: jnp.tanh(convolve(x, w)), x))


def test_one_stencil_among_learned_features_stays_exact():
    w, x = normal(256, 32), readings(512, 256)
    w[:, 13] = 0
    w[100:103, 13] = 1, -2, 1
    got = build(lambda x: x @ w * 0.3, x)(x)
    assert_array_equal(got[:, 13], (x[:, 100] - x[:, 101] + x[:, 102] - x[:, 101]) * F32(0.3))


def test_a_scale_stays_inside_a_sum():
    huge = np.full(4096, 1e36, F32)
    assert error_of(lambda x: (x / 4096).sum(), huge) < 1e-6
    x, w = (np.round(normal(*s, scale=100)) for s in ((64, 256), (256, 32)))
    assert_array_equal(build(lambda x, w: x / 1001 @ w, x, w)(x * 1001, w), x @ w)


def test_prove_shows_where_a_rule_loses_digits(cli):
    (entry,) = json.loads(cli("prove", "-", "--json", input=LOSSY).stdout)
    assert (entry["verdict"], entry["accuracy"]) == ("proved", "failed")
    assert entry["loses_digits"].startswith("x = ") and "against f64" in entry["loses_digits"]
    assert "fails the test of accuracy" in cli("prove", "-", input=LOSSY).stdout


def test_a_lossy_rule_is_applied_as_written_and_check_names_its_step(cli, tmp_path):
    arrays = readings(4096), readings(4096), normal(4096)
    np.savez(tmp_path / "in.npz", *arrays)
    (tmp_path / "p.mlir").write_text(lower(reuses_products, *arrays).as_text())
    (tmp_path / "mine.rules").write_text(LOSSY)
    run = "run", "p.mlir", "in.npz", "--check"
    assert "as compiled and" in cli(*run, cwd=tmp_path).stderr
    done = cli(*run, "--rules", "mine.rules", cwd=tmp_path, status=3)
    assert "out0 is off by" in done.stderr and "the guilty step is by 'expand'" in done.stderr
    report = isoform.compile(tmp_path / "p.mlir", rules=LOSSY).report
    assert [(s["rule"], s["accuracy"]) for s in report["steps"]] == [("expand", "failed")]
    assert report["user_rules"][0]["accuracy"] == "failed"


def test_check_names_the_step_whose_premise_was_trusted_in_vain(cli, tmp_path):
    arrays = [*CANCELLING, normal(128, 128), normal(128, 128), normal(128, 1)]
    np.savez(tmp_path / "in.npz", *arrays)
    source = lower(lambda *x: (chain(*x[3:]), chain(*x[:3])), *arrays)
    (tmp_path / "p.mlir").write_text(source.as_text())
    done = cli("run", "p.mlir", "in.npz", "--check", "--assume-in-range", cwd=tmp_path, status=3)
    assert "out1 is off by" in done.stderr and "'dot_associates' at p.mlir:6" in done.stderr


def test_a_rule_is_not_used_backwards_where_that_loses_digits():
    rule = """rule factor relaxed:
      subtract(dot(x, w, lx, lw, t), dot(y, w, lx, lw, t)) => dot(subtract(x, y), w, lx, lw, t)
      when t == f32 and element(x) == t and rank(x) == 2 and rank(w) == 2"""
    x, y, w = readings(16, 64), readings(16, 64), normal(64, 32)
    both = lambda x, y, w: ((x - y) @ w, x @ w - y @ w, x @ w, y @ w)  # noqa: E731
    kernel = build(both, x, y, w, rules=[rule], disabled_rules=["common_factor_of_difference"])
    assert error(kernel(x, y, w)[0], (x.astype(float) - y) @ w) < 1e-6
    assert "backwards" in kernel.report["left_out"][0]["reason"]


def test_cancellation_in_a_single_number_is_noticed():
    def total(v, x, d, w):
        return v @ (x @ d.T) @ w

    arrays = normal(256), readings(256, 256), differences(256), normal(255)
    assert "dot_associates" in rules_of(build(total, *arrays))
    assert_array_equal(run(total, *arrays), run(total, *arrays, optimize=False))


@pytest.mark.parametrize("gap", [1e-6, 0])
@pytest.mark.parametrize(
    "magnify",
    [lambda y, xp: y / xp.sqrt((y * y).sum(1, keepdims=True)), lambda y, xp: xp.log(abs(y))],
)
def test_one_row_that_cancels_is_noticed_where_it_is_magnified(magnify, gap):
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) for shape in [(512, 512), (512, 4)])
    x[101] = x[100] + np.float32(gap) * random.standard_normal(512, np.float32)
    x[100:102, 0] = 0, 1e-9
    d = np.eye(512, dtype=np.float32) - np.roll(np.eye(512, dtype=np.float32), 1, 1)
    got = isoform.jit(lambda d, x, w: magnify(d @ x @ w, jnp))(d, x, w)
    assert np.abs(got - magnify(d.astype(float) @ x @ w, np))[100].max() < 1e-4


def test_one_masked_tap_of_a_large_filter_lets_nothing_in():
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(s, np.float32) for s in [(1, 32, 32, 64), (3, 3, 64, 64)])
    w[1, 1, 5], x[0, 9, 9, 5] = 0, 1e8
    numbers = ("NHWC", "HWIO", "NHWC")

    def layer(x):
        return jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=numbers)[0]

    assert np.abs(isoform.jit(layer)(x) - layer(x))[9, 9].max() < 1e-3
