"""Writes, into the current folder, one of each kind of file that users store.

Run it with the release's package and command, on an emulated CPU that has AVX2 and no more:

    qemu-x86_64 -cpu Haswell $(which python) ../make.py

amd.pickle is the fixed.pickle of a second run, with `-cpu EPYC`.
"""

import pickle
import shutil
import subprocess
from pathlib import Path

import isoform
import numpy as np
import onnx.numpy_helper
import onnx.parser

# y = relu(x @ w + b), on whole numbers, so that every order of summation gives the same bits.
W = (np.arange(20 * 24).reshape(20, 24) % 7 - 3).astype(np.float32)
B = (np.arange(24) - 12).astype(np.float32)
LAYER = """<ir_version: 9, opset_import: ["" : 17]>
layer (float[batch, 20] x) => (float[batch, 24] y) {
  product = MatMul(x, w)
  total = Add(product, b)
  y = Relu(total)
}"""


def command(*arguments):
    emulated = ["qemu-x86_64", "-cpu", "Haswell", shutil.which("isoform")]
    subprocess.run([*emulated, *arguments], check=True)


def main():
    model = onnx.parser.parse_model(LAYER)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (W, B), "wb"))
    Path("layer.onnx").write_bytes(model.SerializeToString())

    fixed = isoform.compile("layer.onnx", shapes={"batch": 7}, threads=2, cache=False)
    Path("fixed.pickle").write_bytes(pickle.dumps(fixed))
    Path("layer.kernel").write_bytes(fixed._native.serialize())

    # A pickle holds the path of a model that was read from a file, so this one names its own.
    copy = isoform._source.FileCopy(model.SerializeToString(), "/models/layer.onnx")
    unsettled = isoform.compile(copy, threads=2, cache=False)
    unsettled(np.zeros((7, 20), np.float32))
    Path("open.pickle").write_bytes(pickle.dumps(unsettled))

    command("compile", "layer.onnx", "-o", "layer.so", "--shape", "batch=7", "--cpu", "x86-64-v3")
    command("calibrate", "-o", "rates.json", "--samples", "12")


if __name__ == "__main__":
    main()
