#!/usr/bin/env python3
"""What isoform costs beside its kernels: a call from Python, and compiling ResNet-50."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import isoform
import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx_workloads import zoo_model

TRIVIAL = """<ir_version: 8, opset_import: ["" : 17]>
trivial (float[4] a, float[4] b) => (float[4] y) { p = Mul(a, b)  y = Add(p, a) }"""

PEAK_GROWTH = """
import sys, isoform
def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
before = peak()
isoform.compile(sys.argv[1], threads=1, cache=False)
print((peak() - before) * 1024)
"""


def session(model: bytes | Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def best_of(runs: int, action: Callable[[], object], calls: int = 1) -> float:
    return min(timeit.repeat(action, repeat=runs, number=calls, timer=time.perf_counter)) / calls


def call_overhead() -> None:
    model = onnx.parser.parse_model(TRIVIAL).SerializeToString()
    a = np.ones(4, np.float32)
    kernel, peer, feed = isoform.compile(model, cache=False), session(model), {"a": a, "b": a}
    ours = best_of(7, lambda: kernel(a, a), 20_000)
    theirs = best_of(7, lambda: peer.run(None, feed), 20_000)
    print(f"trivial call: {ours * 1e6:.2f} us, {ours / theirs:.2f} of ONNX Runtime's")


def resnet_compile() -> None:
    path = zoo_model("resnet50").path
    load = best_of(3, lambda: session(path))
    cold = best_of(2, lambda: isoform.compile(path, threads=1, cache=False))
    print(f"cold compile: {cold:.2f} s, {cold / load:.1f} times ONNX Runtime's load")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ISOFORM_CACHE_DIR"] = folder
        isoform.compile(path, threads=1)
        cached = best_of(3, lambda: isoform.compile(path, threads=1))
    print(f"cached compile: {cached:.3f} s, {cold / cached:.1f} times as fast")
    growth = int(subprocess.check_output([sys.executable, "-c", PEAK_GROWTH, path]))
    print(f"peak memory: {growth >> 20} MiB, {growth / path.stat().st_size:.2f} times the weights")


if __name__ == "__main__":
    call_overhead()
    resnet_compile()
