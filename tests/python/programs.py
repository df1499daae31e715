"""Small programs that several tests use."""

from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]

AFFINE = """
func.func @main(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>, %b: tensor<4xf32>) -> tensor<2x4xf32> {
  %t = stablehlo.transpose %w, dims = [1, 0] : (tensor<3x4xf32>) -> tensor<4x3xf32>
  %u = stablehlo.transpose %t, dims = [1, 0] : (tensor<4x3xf32>) -> tensor<3x4xf32>
  %p = stablehlo.dot_general %x, %u, contracting_dims = [1] x [0]
    : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %c = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<4xf32>) -> tensor<2x4xf32>
  %y = stablehlo.add %p, %c : tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}
"""


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


X, W, B = counting(2, 3), counting(3, 4), counting(4)
Y = X @ W + B


def unary(op, tensor):
    return f"""func.func @main(%x: tensor<{tensor}>) -> tensor<{tensor}> {{
      %y = stablehlo.{op} %x : tensor<{tensor}>
      return %y : tensor<{tensor}> }}"""


def lowered(function, *arguments):
    import jax

    return jax.jit(function).lower(*arguments)
