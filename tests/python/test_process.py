"""isoform is a good guest in its caller's process."""

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import sys

import isoform
import jax.numpy as jnp
import numpy as np
import pytest
from mlir_programs import function
from numpy.testing import assert_array_equal
from programs import unary

PRELUDE = f"""import os, signal, threading, time, isoform, numpy
TEXT = {unary("tanh", "64x64xf32")!r}
def forever(action):
    def repeat():
        while True: action()
    threading.Thread(target=repeat, daemon=True).start()
    time.sleep(0.2)
def build(): return isoform.compile(TEXT, cache=False)
"""


def run_python(script):
    subprocess.run([sys.executable, "-c", PRELUDE + script], check=True, timeout=100)


def test_daemon_threads_do_not_abort_the_exit():
    run_python('k, x = build(), numpy.ones((64, 64), "f")\nforever(lambda: k(x))\nforever(build)')


def test_a_child_forked_during_a_compile_can_compile():
    run_python("""forever(build)
for _ in range(40):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        build()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0""")


def test_ctrl_c_stops_a_program_that_would_not_end():
    run_python("""LOOP = '''func.func @main(%x: tensor<i1>) -> tensor<i1> {
  %y = stablehlo.while(%c = %x) : tensor<i1> cond { stablehlo.return %c : tensor<i1> }
    do { %d = stablehlo.or %c, %c : tensor<i1>
         stablehlo.return %d : tensor<i1> }
  return %y : tensor<i1> }'''
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
try:
    isoform.interpret(LOOP, True)
    os._exit(1)
except KeyboardInterrupt:
    build()""")


@contextlib.contextmanager
def rounding_up():
    libm, upward = ctypes.CDLL("libm.so.6"), 0x800
    libm.fesetround(upward)
    try:
        yield
        assert libm.fegetround() == upward
    finally:
        libm.fesetround(0)


def test_the_callers_float_mode_changes_nothing(cli, tmp_path):
    a, b = np.ones(1 << 20, np.float32), np.full(1 << 20, 1e-10, np.float32)
    text = function("%r = stablehlo.add %a, %b : $a", [a, b], [a])
    cli("compile", "-", "-o", tmp_path / "k.so", input=text)
    library, in_c = ctypes.CDLL(tmp_path / "k.so"), np.empty_like(a)
    pointers = [(ctypes.c_void_p * 2)(*(x.ctypes.data for x in xs)) for xs in ([a, b], [in_c])]
    with rounding_up():
        library.k_call(*pointers, None)
        called = isoform.compile(text, threads=2, cache=False)(a, b)
        folded = isoform.compile(text, constants={0: a, 1: b}, cache=False)()
        interpreted = isoform.interpret(text, a, b)
    for result in in_c, called, folded, interpreted:
        assert_array_equal(result, a)


def test_the_default_number_of_threads_respects_a_quota():
    isolated = ["unshare", "-Urm"]
    if len(os.sched_getaffinity(0)) < 2 or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("it needs two CPUs and a mount namespace")
    script = """mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu cpu,cpuacct &&
      echo 50000 100000 >cpu.max && for d in cpu cpu,cpuacct; do
      echo 50000 >$d/cpu.cfs_quota_us; echo 100000 >$d/cpu.cfs_period_us; done && exec "$@" """
    command = [shutil.which("isoform"), "explain", "-", "--report", "-", "-o", "/dev/null"]
    text = unary("negate", "2xf32")
    report = subprocess.check_output(
        [*isolated, "sh", "-c", script, "sh", *command], input=text, text=True
    )
    assert json.loads(report)["target"]["threads"] == 1


def test_any_byte_but_zero_is_true():
    mask, want = np.uint8([255, 2, 0]).view(bool), np.float32([1, 1, 0])
    text = function("%r = stablehlo.convert %a : ($a) -> $r", [mask], [want])
    assert_array_equal(isoform.compile(text)(mask), want)
    assert_array_equal(isoform.compile(text, constants={0: mask})(), want)
    assert_array_equal(isoform.interpret(text, mask), want)


def test_bf16_comes_through_dlpack():
    x = jnp.array([1, 2], jnp.bfloat16)
    methods = {name: getattr(x, name) for name in ("__dlpack__", "__dlpack_device__")}
    tensor = type("Tensor", (), {name: staticmethod(m) for name, m in methods.items()})()
    assert isoform.compile(unary("negate", "2xbf16"))(tensor).tolist() == [-1, -2]


def test_overlaps_among_many_outputs_are_found():
    x = np.float32([1, 2])
    text = """func.func @main(%a: T) -> (T, T, T) { %r = stablehlo.negate %a : T
      return %r, %a, %r : T, T, T }"""
    kernel = isoform.compile(text.replace("T", "tensor<2xf32>"))
    memory = np.zeros(6, np.float32)
    kernel(x, out=[memory[k::3] for k in range(3)])
    assert_array_equal(memory, [-1, 1, -1, -2, 2, -2])
    with pytest.raises(isoform.Error, match=r"out\[2\] overlaps"):
        kernel(x, out=[memory[3:5], memory[:2], memory[4:]])


def test_ml_dtypes_is_imported_only_for_bf16():
    script = """
import sys, isoform, numpy as np
text = '''func.func @main(%x: tensor<2xf32>) -> tensor<2xT> {
  %y = stablehlo.convert %x : (tensor<2xf32>) -> tensor<2xT>
  return %y : tensor<2xT>
}'''
for name in "f16", "bf16":
    y = isoform.compile(text.replace("xT", "x" + name))(np.float32([1, 2]))
    print(y.dtype, "ml_dtypes" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["float16", "False", "bfloat16", "True"]
