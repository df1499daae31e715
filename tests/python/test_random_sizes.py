"""Random programs with open sizes and donated arguments give NumPy's results at every size.

The numbers are small and whole, so every order of summing gives the same bits. ISOFORM_SEEDS, as
in 0..500, picks the programs.
"""

import os
import random

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import pytest

FIRST, LAST = map(int, os.environ.get("ISOFORM_SEEDS", "0..23").split(".."))


def small(xp, x):
    return xp.clip(x, -9, 9)


def with_row(xp, x, row):
    if xp is jnp:
        return jax.lax.dynamic_update_slice(x, row, (0,) * x.ndim)
    return np.concatenate([row, x[1:]])


def scanned(xp, x):
    if xp is jnp:
        return jax.lax.scan(lambda s, row: (s + row, s), jnp.zeros_like(x[0]), x)[1]
    return np.cumsum(x, 0) - x


UNARY = [
    lambda xp, x: x.T,
    lambda xp, x: xp.abs(x) - 2,
    lambda xp, x: xp.flip(x, 0),
    lambda xp, x: x[::2],
    lambda xp, x: x[:, -1:],
    lambda xp, x: x.sum(0, keepdims=True),
    lambda xp, x: x - x.max(1, keepdims=True),
    lambda xp, x: xp.pad(x, ((1, 2), (0, 1))),
    lambda xp, x: xp.pad(x, ((1, 1), (0, 0)))[2:] - x,
    lambda xp, x: xp.tril(x),
    lambda xp, x: x + xp.arange(x.shape[1], dtype=np.float32) % 3,
    lambda xp, x: x + xp.asarray(x.shape[0], np.float32),
    lambda xp, x: x.reshape(-1, 1),
    lambda xp, x: x.T.reshape(x.shape),
    lambda xp, x: xp.cumsum(x, 1),
    lambda xp, x: xp.argmax(x, 1)[:, None].astype(np.float32) + x,
    lambda xp, x: x[xp.argmin(x, 0)],
    lambda xp, x: x @ (np.arange(x.shape[1] * 40).reshape(-1, 40) % 5 - 2).astype(np.float32),
    lambda xp, x: with_row(xp, x, x[-1:] + 1),
    scanned,
]
BINARY = [
    lambda xp, x, y: x + y,
    lambda xp, x, y: x * y,
    lambda xp, x, y: xp.where(x > y, x, 1 - y),
    lambda xp, x, y: x @ y,
    lambda xp, x, y: x @ y.T,
    lambda xp, x, y: x.T @ y,
    lambda xp, x, y: xp.concatenate([x, y], 0),
    lambda xp, x, y: xp.concatenate([x, y], 1),
]


class RandomProgram:
    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        n, m = jax.export.symbolic_shape("n, m")
        width = draw.choice([3, 16, 37])
        self.specs = [
            jax.ShapeDtypeStruct(shape, np.float32)
            for shape in [(n, width), (m, width), draw.choice([(n, m), (width, n), (n, width)])]
        ]
        self.steps, values = [], list(self.specs)
        while len(self.steps) < 7:
            arity = draw.choice([1, 2])
            op = draw.choice(UNARY if arity == 1 else BINARY)
            operands = [
                len(values) - 1 - int(draw.random() ** 2 * len(values)) for _ in range(arity)
            ]
            try:
                made = jax.eval_shape(lambda *x, op=op: op(jnp, *x), *(values[k] for k in operands))
            except (TypeError, ValueError, jax.errors.InconclusiveDimensionOperation):
                continue
            if sum(str(size).count(s) for size in made.shape for s in "nm*") <= 3:
                values.append(made)
                self.steps.append((op, operands))
        self.results = sorted({len(values) - 1, *draw.sample(range(3, len(values)), 2)})
        shapes = [values[k].shape for k in self.results]
        self.donated = [k for k in (0, 1) if self.specs[k].shape in shapes and draw.random() < 0.8]

    def run(self, xp, *arguments):
        values = list(arguments)
        for op, operands in self.steps:
            values.append(small(xp, op(xp, *(values[k] for k in operands))))
        return tuple(values[k] for k in self.results)

    def exported(self):
        function = jax.jit(lambda *x: self.run(jnp, *x), keep_unused=True)
        return jax.export.export(function)(*self.specs)

    def arguments(self, **sizes):
        rng = np.random.default_rng(list(sizes.values()))
        shapes = [[sizes.get(str(size), size) for size in spec.shape] for spec in self.specs]
        return [rng.integers(-4, 5, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_a_random_program_is_right_at_every_size(seed):
    program = RandomProgram(seed)
    kernel = isoform.compile(
        program.exported(),
        donate_argnums=program.donated,
        numerics=program.draw.choice(["strict", "relaxed"]),
        threads=program.draw.choice([1, 2]),
        cache=False,
    )
    sizes = [(program.draw.randint(2, 70), program.draw.randint(2, 40)) for _ in range(4)]
    for n, m in [*sizes, (2, 2), (1, 17), (64, 32)]:
        arguments = program.arguments(n=n, m=m)
        expected = program.run(np, *arguments)
        results = kernel(*(given := [x.copy() for x in arguments]))
        results = results if isinstance(results, tuple) else (results,)
        for got, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(
                got, wanted.astype(np.float32), f"n = {n}, m = {m}", strict=True
            )
        for k, (after, before) in enumerate(zip(given, arguments, strict=True)):
            if k in program.donated:
                assert any(np.shares_memory(after, result) for result in results)
            else:
                np.testing.assert_array_equal(after, before)
        assert all(k["verdict"] != "refuted" for k in kernel.report["kernels"])


def test_changes_beside_values_of_sizes_alone_are_explained(cli, tmp_path):
    (tmp_path / "f.mlir").write_text(RandomProgram(9).exported().mlir_module())
    explained = cli("explain", tmp_path / "f.mlir", "--shape=n=2..50", "--shape=m=2..50")
    assert "A call is predicted" in explained.stdout
