"""Formulas as textbooks print them, each with the twin that an expert would write for speed."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import block_diag
from workload import JaxProgram, integers, normal, positive, weight


@dataclass
class Formula:
    written: Callable[..., Array]
    twin: Callable[..., Array]
    inputs: list[np.ndarray]

    def programs(self) -> tuple[JaxProgram, JaxProgram]:
        return JaxProgram(self.written, self.inputs), JaxProgram(self.twin, self.inputs)


FORMULAS: dict[str, Callable[[], Formula]] = {}


def formula(build: Callable[[], Formula]) -> Callable[[], Formula]:
    FORMULAS[build.__name__] = build
    return build


# Statistics.


@formula
def leverages() -> Formula:
    """The diagonal of the hat matrix; `g` stands for the inverse of the Gram matrix."""
    return Formula(
        lambda x, g: jnp.diagonal(x @ g @ x.T),
        lambda x, g: ((x @ g) * x).sum(1),
        [normal(2000, 20), weight(20, 20)],
    )


@formula
def residuals() -> Formula:
    return Formula(
        lambda x, g, y: (jnp.eye(1000) - x @ g @ x.T) @ y,
        lambda x, g, y: y - x @ (g @ (x.T @ y)),
        [weight(1000, 30), weight(30, 30), normal(1000)],
    )


@formula
def weighted_normal_matrix() -> Formula:
    return Formula(
        lambda x, w: x.T @ jnp.diag(w) @ x,
        lambda x, w: (x.T * w) @ x,
        [normal(1200, 40), positive(1200)],
    )


@formula
def centering_matrix() -> Formula:
    return Formula(
        lambda x: (jnp.eye(800) - jnp.ones((800, 800)) / 800) @ x,
        lambda x: x - x.mean(0),
        [normal(800, 100)],
    )


@formula
def trace_of_product() -> Formula:
    """The term tr(S P) of a Gaussian's log-likelihood."""
    return Formula(
        lambda s, p: jnp.trace(s @ p),
        lambda s, p: (s * p.T).sum(),
        [positive(400, 400), positive(400, 400)],
    )


@formula
def softmax_jacobian_product() -> Formula:
    def written(z: Array, v: Array) -> Array:
        p = jax.nn.softmax(z)
        jacobian = jax.vmap(jnp.diag)(p) - p[:, :, None] * p[:, None, :]
        return jnp.einsum("bij,bj->bi", jacobian, v)

    def twin(z: Array, v: Array) -> Array:
        p = jax.nn.softmax(z)
        return p * (v - (p * v).sum(1, keepdims=True))

    return Formula(written, twin, [normal(16, 300), normal(16, 300)])


# Control and optimization.


@formula
def covariance_update() -> Formula:
    """A Kalman filter's, with few measurements."""
    return Formula(
        lambda k, h, p: (jnp.eye(400) - k @ h) @ p,
        lambda k, h, p: p - k @ (h @ p),
        [weight(400, 4), weight(400, 4).T.copy(), normal(400, 400)],
    )


@formula
def free_response() -> Formula:
    return Formula(
        lambda a, x: jnp.linalg.matrix_power(a, 6) @ x,
        lambda a, x: a @ (a @ (a @ (a @ (a @ (a @ x))))),
        [weight(300, 300), normal(300)],
    )


@formula
def lyapunov_operator() -> Formula:
    def written(a: Array, x: Array) -> Array:
        return (jnp.kron(jnp.eye(40), a) + jnp.kron(a, jnp.eye(40))) @ x

    def twin(a: Array, x: Array) -> Array:
        return (x.reshape(40, 40) @ a.T + a @ x.reshape(40, 40)).reshape(-1)

    return Formula(written, twin, [weight(40, 40), normal(1600)])


@formula
def bfgs_update() -> Formula:
    def written(h: Array, s: Array, y: Array) -> Array:
        rho, eye = 1 / (y @ s), jnp.eye(400)
        left, right = eye - rho * jnp.outer(s, y), eye - rho * jnp.outer(y, s)
        return left @ h @ right + rho * jnp.outer(s, s)

    def twin(h: Array, s: Array, y: Array) -> Array:
        rho = 1 / (y @ s)
        m = h - jnp.outer(rho * s, y @ h)
        return m + jnp.outer(rho * (s - m @ y), s)

    return Formula(written, twin, [normal(400, 400), positive(400), positive(400)])


@formula
def sherman_morrison() -> Formula:
    def written(b: Array, u: Array, v: Array) -> Array:
        return b - b @ jnp.outer(u, v) @ b / (1 + v @ b @ u)

    def twin(b: Array, u: Array, v: Array) -> Array:
        bu = b @ u
        return b - jnp.outer(bu / (1 + v @ bu), v @ b)

    return Formula(written, twin, [positive(400, 400) / 400, positive(400), positive(400)])


# Signal processing.


@formula
def running_sum() -> Formula:
    return Formula(
        lambda x: jnp.tril(jnp.ones((1000, 1000))) @ x,
        lambda x: jnp.cumsum(x, 0),
        [normal(1000, 64)],
    )


@formula
def first_differences() -> Formula:
    return Formula(
        lambda x: (jnp.eye(999, 1000, 1) - jnp.eye(999, 1000)) @ x,
        lambda x: x[1:] - x[:-1],
        [normal(1000, 64)],
    )


@formula
def block_transform() -> Formula:
    """A two-dimensional transform of flattened blocks, as the Kronecker square of its basis."""

    def twin(c: Array, blocks: Array) -> Array:
        return (c @ blocks.reshape(-1, 32, 32) @ c.T).reshape(blocks.shape)

    return Formula(
        lambda c, blocks: blocks @ jnp.kron(c, c).T, twin, [weight(32, 32), normal(64, 1024)]
    )


@formula
def separable_blur() -> Formula:
    def blur(image: Array, taps: Array) -> Array:
        return lax.conv(image[None, None], taps[None, None], (1, 1), "VALID")[0, 0]

    return Formula(
        lambda image, g: blur(image, jnp.outer(g, g)),
        lambda image, g: blur(blur(image, g[:, None]), g[None, :]),
        [normal(400, 400), positive(15)],
    )


# Graphs.


@formula
def laplacian_product() -> Formula:
    return Formula(
        lambda a, x: (jnp.diag(a.sum(1)) - a) @ x,
        lambda a, x: a.sum(1, keepdims=True) * x - a @ x,
        [positive(700, 700), normal(700, 8)],
    )


@formula
def pagerank_step() -> Formula:
    def written(a: Array, rank: Array) -> Array:
        google = 0.85 * a @ jnp.diag(1 / a.sum(0)) + 0.15 / 600 * jnp.ones((600, 600))
        return google @ rank

    def twin(a: Array, rank: Array) -> Array:
        return 0.85 * (a @ (rank / a.sum(0))) + 0.15 / 600 * rank.sum()

    return Formula(written, twin, [positive(600, 600), positive(600)])


@formula
def relabelled_graph() -> Formula:
    def written(a: Array, order: Array) -> Array:
        p = jnp.eye(500)[order]
        return p @ a @ p.T

    return Formula(
        written, lambda a, order: a[order][:, order], [normal(500, 500), integers(500, 500)]
    )


# Physics.


@formula
def gravity() -> Formula:
    def acceleration(x: Array, mass: Array, falloff: Callable[[Array], Array]) -> Array:
        d = x[:, None, :] - x[:, :, None]
        return (d * (mass * falloff((d * d).sum(0) + 0.01))).sum(2)

    return Formula(
        lambda x, mass: acceleration(x, mass, lambda r2: r2**-1.5),
        lambda x, mass: acceleration(x, mass, lambda r2: lax.rsqrt(r2) / r2),
        [normal(3, 512), positive(512)],
    )


@formula
def uncoupled_systems() -> Formula:
    """One step of four linear systems that do not interact."""

    def twin(x: Array, *blocks: Array) -> Array:
        return jnp.concatenate([b @ part for b, part in zip(blocks, jnp.split(x, 4), strict=True)])

    return Formula(
        lambda x, *blocks: block_diag(*blocks) @ x,
        twin,
        [normal(800, 64), *(weight(200, 200) for _ in range(4))],
    )
