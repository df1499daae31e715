import json

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from isoform import testing
from programs import AFFINE, unary

rng = np.random.default_rng(0)
W = rng.normal(size=(6, 5)).astype(np.float32)


def equal(f, g, *shapes, dtype=np.float32, **options):
    programs = [jax.jit(h).lower(*(jnp.zeros(s, dtype) for s in shapes)) for h in (f, g)]
    result = isoform.equal(*programs, **options)
    if result.verdict == "refuted":
        with pytest.raises(AssertionError):
            testing.assert_same(*(isoform.interpret(p, *result.inputs) for p in programs))
    return result


def scanned(step, turns):
    return lambda x: jax.lax.scan(lambda c, _: (step(c), None), x, length=turns)[0]


def repeated(step, turns):
    return lambda x: x if turns == 0 else step(repeated(step, turns - 1)(x))


def attention(q, k, v):
    return jax.nn.softmax(q @ k.T) @ v


def deep(layer):
    return lambda x, w: repeated(lambda y: jnp.tanh(layer(y, w)), 20)(x)


SQUARE = (8, 8)
EQUAL = {
    "transposed product": (
        "strict",
        lambda a, b: a @ b,
        lambda a, b: (b.T @ a.T).T,
        SQUARE,
        SQUARE,
    ),
    "a rounded reciprocal": ("relaxed", lambda x: x / 10, lambda x: x * 0.1, SQUARE),
    "mean by rows": ("relaxed", jnp.mean, lambda x: x.mean(0).mean(), SQUARE),
    "branch and select": (
        "strict",
        lambda x: jax.lax.cond(x[0, 0] > 0, jnp.exp, jnp.negative, x),
        lambda x: jnp.where(x[0, 0] > 0, jnp.exp(x), -x),
        SQUARE,
    ),
    "unrolled loop": ("strict", scanned(jnp.sin, 5), repeated(jnp.sin, 5), SQUARE),
    "loops of equal bodies": (
        "strict",
        scanned(lambda x: x * 0.5, 1000),
        scanned(lambda x: x / 2, 1000),
        (4,),
    ),
    "weights in two layouts": (
        "strict",
        lambda x: x @ W,
        lambda x: jnp.einsum("ik,jk->ij", x, W.T.copy()),
        (3, 6),
    ),
    "attention by halves": (
        "strict",
        attention,
        lambda q, k, v: jnp.concatenate([attention(q[:4], k, v), attention(q[4:], k, v)]),
        SQUARE,
        SQUARE,
        SQUARE,
    ),
    "twenty layers": (
        "relaxed",
        deep(jnp.matmul),
        deep(lambda x, w: x[:, :3] @ w[:3] + x[:, 3:] @ w[3:]),
        SQUARE,
        SQUARE,
    ),
    "a barrier": ("strict", jnp.exp, lambda x: jnp.exp(jax.lax.optimization_barrier(x)), SQUARE),
}


@pytest.mark.parametrize("name", EQUAL)
def test_equal_programs_are_proved_with_the_strictest_numerics(name):
    numerics, *case = EQUAL[name]
    result = equal(*case)
    assert (result.verdict, result.numerics) == ("proved", numerics), result


DIFFERENT = {
    "a constant off by a hair": (lambda x: x * 3, lambda x: x * 3.0001, SQUARE),
    "one element": (jnp.exp, lambda x: jnp.exp(x).at[5, 7].set(0), SQUARE),
    "only at NaN": (lambda x: jnp.maximum(x, 0), lambda x: jnp.where(x > 0, x, 0), SQUARE),
    "only at infinity": (lambda x: x * 0, jnp.zeros_like, SQUARE),
    "a zero's sign that shows": (
        lambda x: jnp.arctan2(x, -1.0),
        lambda x: jnp.arctan2(x + 0.0, -1.0),
        SQUARE,
    ),
    "a narrow type": (lambda x: x, lambda x: x.astype(jnp.bfloat16).astype(x.dtype), SQUARE),
    "a turn too many": (scanned(jnp.sin, 100), scanned(jnp.sin, 101), (4,)),
    "another shape": (jnp.ravel, jnp.transpose, SQUARE),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_different_programs_are_refuted_by_inputs_that_show_it(name):
    assert equal(*DIFFERENT[name]).verdict == "refuted"


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float16, jnp.bfloat16])
def test_rounding_refutes_only_under_strict_numerics(dtype):
    forms = lambda x: jnp.tanh(x) - 0.3, lambda x: 2 * jax.nn.sigmoid(2 * x) - 1 - 0.3
    result = equal(*forms, (32,), dtype=dtype)
    assert result.verdict == "unknown"
    assert "trials" in result.detail
    assert equal(*forms, (32,), dtype=dtype, numerics="strict").verdict == "refuted"


def test_a_proof_says_which_form_loses_digits():
    careful, hasty = lambda a, b: (a - b) * (a + b), lambda a, b: a * a - b * b
    assert "the second program" in equal(careful, hasty, (64,), (64,)).loses_digits
    assert "the first program" in equal(hasty, careful, (64,), (64,)).loses_digits
    assert equal(lambda x: x / 10, lambda x: x * 0.1, (64,)).loses_digits == ""


def test_a_proof_names_the_premise_of_a_rule_that_it_needs():
    rule = "rule times_zero relaxed: multiply(x, splat(0)) => splat(0) assuming finite(x)"
    result = equal(lambda x: x * 0, jnp.zeros_like, SQUARE, rules=[rule])
    assert result
    assert "times_zero" in result.premises[0]


def test_a_loop_that_does_not_end_on_some_inputs_does_not_hang():
    def climb(step):
        return lambda x: jax.lax.while_loop(lambda y: y != 4, lambda y: y + step, x)

    assert equal(climb(1.0), climb(2.0), ()).verdict == "unknown"


def test_formats_mix():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
      g (float[2, 3] x, float[3, 4] w, float[4] b) => (float[2, 4] y) { y = Gemm(x, w, b) }""")
    assert isoform.equal(model, isoform.optimize(AFFINE, emit="linalg").text)


def test_other_arguments_are_an_error():
    with pytest.raises(isoform.Error, match=r"takes \(f32\[4\]\) and the second \(f32\[5\]\)"):
        isoform.equal(unary("abs", "4xf32"), unary("abs", "5xf32"))


def test_the_command_writes_inputs_that_run_takes(cli, tmp_path):
    for op in ("abs", "negate"):
        (tmp_path / op).write_text(unary(op, "4xf32"))
    assert cli("equal", "abs", "abs", cwd=tmp_path).stdout.startswith("proved: strict")
    done = cli("equal", "abs", "negate", "--json", "--inputs", "x.npz", cwd=tmp_path, status=3)
    assert json.loads(done.stdout)["verdict"] == "refuted"
    for op in ("abs", "negate"):
        cli("run", op, "x.npz", "-o", f"{op}.npz", cwd=tmp_path)
    outputs = [np.load(tmp_path / f"{op}.npz")["out0"] for op in ("abs", "negate")]
    assert not np.array_equal(*outputs)


@pytest.mark.parametrize("numerics", ["strict", "relaxed"])
def test_no_random_program_is_refuted_by_its_optimized_form(numerics):
    def holds(case):
        optimized = isoform.optimize(case.text(), numerics=numerics).text
        assert isoform.equal(case.text(), optimized, numerics=numerics).verdict != "refuted"

    testing.check(holds, cases=15, numerics=numerics, steps=5, elements=100)


def test_random_cases_keep_to_their_domain_and_their_seed():
    domain = {"ops": ["add", "pad"], "dtypes": ["int16"], "elements": 50}
    texts = [testing.random_case(seed, **domain).text() for seed in range(30)]
    assert texts[7] == testing.random_case(7, **domain).text()
    words = {word for text in texts for word in text.split() if word.startswith("stablehlo.")}
    assert words - {"stablehlo.constant", "stablehlo.broadcast_in_dim"} == {
        "stablehlo.add",
        "stablehlo.pad",
    }
    assert not any("f32" in text for text in texts)
    with pytest.raises(isoform.Error, match="no op 'matmul'"):
        testing.random_case(0, ops=["matmul"])


def test_hard_data_fits_a_program_and_is_hard():
    x = np.concatenate([testing.hard_data(unary("abs", "64xf32"), seed)[0] for seed in range(40)])
    assert x.dtype == np.float32
    assert np.isnan(x).any() and np.isinf(x).any() and (np.abs(x[np.isfinite(x)]) > 1e20).any()
