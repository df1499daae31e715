"""What `isoform plan` tells, and plans that once were cliffs."""

import re

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from programs import ROOT, counting, lowered


def plan_of(cli, function, *arguments, flags=()):
    text = lowered(function, *arguments).as_text()
    return cli("plan", "-", "--threads", 2, "--cpu", "haswell", *flags, input=text).stdout


def test_the_plan_has_kernels_tiles_buffers_and_reasons(cli):
    text = plan_of(cli, lambda x, w: jnp.tanh(x @ w), counting(240, 512), counting(512, 1024))
    assert "For haswell: 16 registers of 32 bytes" in text
    assert re.search(r"^k\d+ dot_tanh, [\d.]+ [mu]s\n  proved, with .*\n  on 2 threads", text, re.M)
    assert re.search(r"a tile of \d+ x \d+, as outer products of 8 lanes", text)
    assert re.search(r"f32\[\d+\] in the workspace at 0, is laid out by a rule", text)
    assert "is the argument 'in0'" in text
    assert "tanh(" not in text


def test_the_plan_shows_loops_grids_and_stores(cli):
    def steps(x):
        return jax.lax.fori_loop(0, 5, lambda _, y: jax.nn.softmax(y * y), x)

    text = plan_of(cli, steps, counting(4096, 100), flags=["--stores"])
    assert re.search(r"^while b\d+, taken to be 5 times", text, re.M)
    assert re.search(r"a grid of \[4096 by \d+\] keeps what one nest writes in the cache", text)
    assert "holds one tile for each thread" in text
    assert "exponential(" in text


def test_explain_shows_the_plan(cli, tmp_path):
    program = ROOT / "examples/matrix_chain.mlir"
    plan = cli("plan", program).stdout
    assert cli("explain", program, "--plan").stdout.endswith(plan)
    cli("explain", program, "-o", tmp_path / "page.html")
    assert plan.splitlines()[1] in (tmp_path / "page.html").read_text()


def test_a_long_chain_of_multiply_adds_takes_several_registers_at_a_time(cli):
    def shifted_slices(x):
        return sum(x[k : k + 40000] * np.float32(1.3 + k) for k in range(48))

    assert re.search(r"for \[40000\]: (16|32) lanes", plan_of(cli, shifted_slices, counting(40047)))


def test_long_attention_keeps_no_whole_matrix_of_scores():
    def attention(q, k, v):
        return jax.nn.softmax(q @ k.T) @ v

    kernel = isoform.compile(lowered(attention, *[counting(2048, 64)] * 3), threads=1)
    assert kernel.report["workspace_bytes"] < 2048 * 2048


def test_many_loops_that_trade_buffers():
    def rounds(x, n):
        for k in range(70):
            x = jax.lax.fori_loop(0, n, lambda _, y, k=k: jnp.roll(y, 1) + k, x)
        return x

    x, n = counting(5, dtype=np.int32), np.int32(3)
    np.testing.assert_array_equal(isoform.jit(rounds)(x, n), np.roll(x, 210) + 3 * sum(range(70)))


COMPOUND = """
#row = affine_map<(r, c) -> (r)>
func.func @main(%x: tensor<64x500xf32>) -> ({types}) {{
  %low = arith.constant dense<0xFF800000> : tensor<64xf32>
  %zero = arith.constant dense<0.0> : tensor<64xf32>
  %first = arith.constant dense<0> : tensor<64xi64>
  %c = arith.constant 0.0 : f32
  %r:3 = linalg.generic {{iterator_types = ["parallel", "reduction"],
                         indexing_maps = [affine_map<(r, c) -> (r, c)>, #row, #row, #row]}}
      ins(%x : tensor<64x500xf32>)
      outs(%low, %zero, %first : tensor<64xf32>, tensor<64xf32>, tensor<64xi64>) {{
  ^bb0(%v: f32, %most: f32, %sum: f32, %where: i64):
    %column = linalg.index 1 : index
    %here = arith.index_cast %column : index to i64
    %larger = arith.maximumf %v, %most : f32
    %wins = arith.cmpf ogt, %v, %most : f32
    %place = arith.select %wins, %here, %where : i64
    %negative = arith.cmpf ult, %v, %c : f32
    %more = arith.addf %sum, %v : f32
    %kept = arith.select {select} : f32
    linalg.yield %larger, %kept, %place : f32, f32, i64
  }} -> (tensor<64xf32>, tensor<64xf32>, tensor<64xi64>)
  return {results} : {types}
}}"""


@pytest.mark.parametrize(
    ("select", "is_summed", "is_plain"),
    [
        ("%negative, %more, %sum", lambda x: x < 0, True),
        ("%negative, %sum, %more", lambda x: x >= 0, True),
        (
            "%wins, %more, %sum",
            lambda x: np.diff(np.maximum.accumulate(x, 1), prepend=-99) > 0,
            False,
        ),
    ],
)
def test_the_plain_parts_of_a_compound_reduction_need_no_loop(select, is_summed, is_plain):
    x = np.random.default_rng(0).integers(-50, 50, (64, 500)).astype(np.float32)
    expected = x.max(1), (x * is_summed(x)).sum(1), x.argmax(1)
    types = ["tensor<64xf32>"] * 2 + ["tensor<64xi64>"]
    for count in 2, 3:
        results = ", ".join(f"%r#{k}" for k in range(count))
        text = COMPOUND.format(select=select, results=results, types=", ".join(types[:count]))
        kernel = isoform.compile(text, threads=1)
        np.testing.assert_array_equal(kernel(x), expected[:count])
        assert (kernel.report["workspace_bytes"] < x.nbytes) == (is_plain and count == 2)
