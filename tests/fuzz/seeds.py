"""Writes starting inputs for each parser below a folder."""

import contextlib
import io
import re
import sys
from pathlib import Path

import isoform
import numpy as np
import onnx

ROOT = Path(__file__).parents[2]
LARGEST = 6000


def mlir(models):
    texts = [path.read_text() for path in ROOT.glob("examples/*.mlir")]
    for path in ROOT.glob("tests/python/*.py"):
        texts += re.findall(r'"""([^"]*func\.func.*?)"""', path.read_text(), re.S)
    for k, model in enumerate(models):
        with contextlib.suppress(isoform.Error):
            dialect = "linalg" if k % 2 else "stablehlo"
            texts.append(isoform.optimize(model, optimize=False, emit=dialect).text)
    return texts


def npy():
    array = np.arange(6).reshape(2, 3)
    for variant in (array, array.T, array.astype(">f2"), array > 2, np.float32(1), array[:0]):
        np.save(file := io.BytesIO(), variant)
        yield file.getvalue()


def main(folder):
    models = sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx"))
    seeds = {
        "mlir": mlir(models),
        "onnx": [path.read_bytes() for path in models],
        "rules": [r for p in ROOT.glob("rules/library/*") for r in p.read_text().split("\n\n")],
        "affine": [
            "(d0, d1)[s0] -> ((d0 * 4 + s0) floordiv 3, -d1 mod 7 + d0 ceildiv s0)",
            "affine_map<(i) -> ((i floordiv 8) * 8 + i mod 8 - 1)>",
        ],
        "npy": npy(),
        "egg": [path.read_text() for path in ROOT.glob("bench/egg/*.egg")],
    }
    for parser, inputs in seeds.items():
        (folder / parser).mkdir(parents=True, exist_ok=True)
        for k, data in enumerate(inputs):
            if len(data) <= LARGEST:
                encoded = data.encode() if isinstance(data, str) else data
                (folder / parser / f"seed{k}").write_bytes(encoded)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
