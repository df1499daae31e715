"""Times a model's kernels for open sizes beside those for one size, and counts what is proved.

Usage: open_sizes.py MODEL.onnx "batch_size=4 sequence_length=45" ...
Each argument after the model gives every symbolic dimension a size.
"""

import statistics
import sys
import time
from typing import Any

import isoform
import numpy as np
import onnx

ROUNDS = 15


def inputs_of(path: str, sizes: dict[str, int]) -> dict[str, Any]:
    arrays = {}
    for declared in onnx.load(path, load_external_data=False).graph.input:
        tensor = declared.type.tensor_type
        shape = [sizes[d.dim_param] if d.dim_param else d.dim_value for d in tensor.shape.dim]
        arrays[declared.name] = np.ones(
            shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        )
    return arrays


def seconds(kernel: isoform.Kernel, arrays: dict[str, Any]) -> float:
    arguments = [arrays[argument.name] for argument in kernel.arguments]
    start = time.perf_counter()
    kernel(*arguments)
    return time.perf_counter() - start


def proved(kernel: isoform.Kernel) -> str:
    report = kernel.report
    return ", ".join(
        f"{sum(x['verdict'] == 'proved' for x in report[part])} of {len(report[part])} {part}"
        for part in ("steps", "kernels")
    )


def main(path: str, *cases: str) -> None:
    for_all = isoform.compile(path, threads=1, cache=False)
    for case in cases:
        sizes = {name: int(size) for name, size in (word.split("=") for word in case.split())}
        arrays = inputs_of(path, sizes)
        for_one = isoform.compile(path, shapes=sizes, threads=1, cache=False)
        turns = [(seconds(for_all, arrays), seconds(for_one, arrays)) for _ in range(ROUNDS)]
        ratio = statistics.median(open_ / fixed for open_, fixed in turns[2:])
        print(f"{case}: {min(turns)[0] * 1e3:.2f} ms, {ratio:.2f} of the time for one size")
        print(f"  proved: open {proved(for_all)}; fixed {proved(for_one)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
