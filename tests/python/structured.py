"""Random formulas over matrices with structure, on data that is hard for rewriting them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

N, PART = 72, 9


class RandomFormula:
    """`function(*arguments)` takes them in f32 or f64."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.arguments = []
        self.text, self._value = self.consumer()

    def function(self, *arguments):
        return self._value(arguments)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def data(self, *shape):
        plain = self.rng.standard_normal(shape)
        kinds = [plain] * 8 + [
            plain + 1e4,
            np.abs(plain) + 0.5,
            plain * 10.0 ** self.pick([-22, -12, 12, 18]),
            np.round(plain * 20),
            np.cumsum(plain, 0) + 300 if shape else plain,
        ]
        return np.asarray(self.pick(kinds), np.float32)

    def argument(self, *shape):
        self.arguments.append(self.data(*shape))
        position = len(self.arguments) - 1
        return f"x{position}", lambda xs: xs[position]

    def ids(self):
        self.arguments.append(self.rng.integers(-2, N + 2, N).astype(np.int32))
        position = len(self.arguments) - 1
        return f"ids{position}", lambda xs: xs[position]

    def of(self, name, op, *parts):
        text = f"{name}({', '.join(text for text, _ in parts)})"
        return text, lambda xs: op(*(value(xs) for _, value in parts))

    def stored(self, name, matrix):
        return name, lambda xs: jnp.asarray(matrix.astype(np.float32), float)

    def atom(self):
        x, of, shift = self.argument, self.of, int(self.rng.integers(-2, 3))
        offsets = np.subtract.outer(np.arange(N), np.arange(N))
        makers = [
            lambda: of(f"eye{shift}", lambda: jnp.eye(N, k=shift)),
            lambda: of(f"tri{shift}", lambda: jnp.tri(N, k=shift)),
            lambda: of("mean", lambda: jnp.ones((N, N)) / N),
            lambda: of(f"diag{shift}", lambda v: jnp.diag(v, shift), x(N - abs(shift))),
            lambda: of("outer", jnp.outer, x(N), x(N)),
            lambda: of("low_rank", jnp.matmul, x(N, 3), x(3, N)),
            lambda: of("one_hot", lambda ids: jax.nn.one_hot(ids, N), self.ids()),
            lambda: of("kron", jnp.kron, x(PART, PART), x(N // PART, N // PART)),
            lambda: of("blocks", block_diag, x(PART, PART), x(N - PART, N - PART)),
            lambda: of("rows", lambda u, i: jax.ops.segment_sum(u, i[:4], N), x(4, N), self.ids()),
            lambda: of("repeat", lambda a: jnp.repeat(a, PART, 1), x(N, N // PART)),
            lambda: self.stored("stencil", 1.0 * (abs(offsets) == 1) - 2 * (offsets == 0)),
            lambda: self.stored("band", (abs(offsets) < 9) / 17),
            lambda: self.stored("sparse", self.data(N, N) * (offsets % 24 == shift % 24)),
            lambda: x(N, N),
        ]
        return self.pick(makers)()

    def matrix(self, depth):
        if depth == 0:
            return self.atom()
        x, of = self.argument, self.of

        def part():
            return self.matrix(self.rng.integers(depth))

        makers = [
            lambda: of("add", jnp.add, part(), part()),
            lambda: of("subtract", jnp.subtract, part(), part()),
            lambda: of("matmul", jnp.matmul, part(), part()),
            lambda: of("multiply", jnp.multiply, part(), self.pick([x, lambda: x(N), part])()),
            lambda: of("divide", jnp.divide, part(), self.pick([x, lambda: x(N, 1)])()),
            lambda: of("transpose", jnp.transpose, part()),
            lambda: of("tril", jnp.tril, part()),
        ]
        return self.pick(makers)()

    def consumer(self):
        x, of, m = self.argument, self.of, self.matrix(self.rng.integers(4))
        makers = [
            lambda: of("matmul", jnp.matmul, m, x(N)),
            lambda: of("matmul", jnp.matmul, m, x(N, 40)),
            lambda: of("matmul", jnp.matmul, x(40, N), m),
            lambda: of("diagonal", lambda a, b: jnp.diagonal(a @ b), m, x(N, N)),
            lambda: of("row_sums", lambda a, b: (a * b).sum(1), m, x(N)),
            lambda: of("picked", lambda a, b, i: (b @ a)[i, i[::-1]], m, x(N, N), self.ids()),
        ]
        return self.pick(makers)()
