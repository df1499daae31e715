"""Kernels compiled ahead of time, used from C."""

import shutil
import subprocess
import sys

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import four_bit_layer, parsed
from programs import AFFINE, ROOT, B, W, X, Y, lowered, unary

C99 = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-I."]

# Reads the arguments from standard input, and writes the results to standard output.
FILTER = """
#include <stdio.h>
#include <stdlib.h>
#include "k.h"
static void backwards(void* user, isoform_task task, void* closure, int64_t count) {
  (void)user;
  while (count--) task(closure, count);
}
int main(void) {
  const void* in[K_ARGUMENT_COUNT];
  void* out[K_RESULT_COUNT];
  char* memory = malloc(K_WORKSPACE_BYTES + ISOFORM_WORKSPACE_ALIGNMENT);
  size_t misalignment = -(uintptr_t)memory % ISOFORM_WORKSPACE_ALIGNMENT;
  isoform_context context = {memory + misalignment, backwards, NULL};
  for (int i = 0; i < K_ARGUMENT_COUNT; ++i) {
    void* array = malloc(k_arguments[i].bytes);
    if (fread(array, k_arguments[i].bytes, 1, stdin) != 1) return 100;
    in[i] = array;
  }
  for (int i = 0; i < K_RESULT_COUNT; ++i) out[i] = malloc(k_results[i].bytes);
  int status = k_call(in, out, &context);
  for (int i = 0; i < K_RESULT_COUNT; ++i) fwrite(out[i], k_results[i].bytes, 1, stdout);
  return k_interface_version == ISOFORM_INTERFACE_VERSION ? status : 101;
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "filter.c").write_text(FILTER)
    return tmp_path


def run_filter(kernel, arguments, compiler=("cc",), emulator=(), status=0):
    subprocess.run([*compiler, *C99, "filter.c", kernel, "-lm", "-o", "filter"], check=True)
    data = b"".join(np.ascontiguousarray(a).tobytes() for a in arguments)
    done = subprocess.run([*emulator, "./filter"], input=data, capture_output=True, timeout=120)
    assert done.returncode == status, done.stderr
    return np.frombuffer(done.stdout, np.float32)


@pytest.fixture(scope="module")
def layer():
    def function(x, w):
        y = jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
        y = jax.nn.softmax(y.reshape(-1, 19)) @ w.reshape(-1, 19).T
        return (
            jnp.tanh(y.T) + y.T.astype(jnp.float16).astype(jnp.bfloat16).astype(jnp.float32) * 1e-4
        )

    random = np.random.default_rng(0)
    arguments = [random.standard_normal(s, np.float32) for s in [(1, 13, 11, 5), (3, 3, 5, 19)]]
    return lowered(function, *arguments).as_text(), arguments, np.ravel(function(*arguments))


def test_squeezenet_from_c_needs_no_compiler_at_run_time(cli):
    sys.path.insert(0, str(ROOT / "bench"))
    from onnx_workloads import zoo_model

    model = zoo_model("squeezenet")
    cli("compile", model.path, "-o", "k.so", "--threads", "3")
    (expected,) = onnxruntime.InferenceSession(model.path).run(None, model.inputs)
    got = run_filter("./k.so", model.inputs.values())
    assert_allclose(got, expected.ravel(), atol=2e-4 * np.abs(expected).max())
    libraries = subprocess.check_output(["ldd", "filter"], text=True).lower()
    assert "k.so" in libraries and not any(
        n in libraries for n in ("llvm", "z3", "libisoform", "c++")
    )


@pytest.mark.parametrize("cpu", ["generic", "neoverse-n1"])
def test_aarch64_runs_under_qemu(cli, layer, cpu):
    text, arguments, expected = layer
    cli("compile", "-", "-o", "k.o", "--target", "aarch64-linux-gnu", "--cpu", cpu, input=text)
    compiler = ("aarch64-linux-gnu-gcc", "-static")
    assert_allclose(run_filter("k.o", arguments, compiler, ["qemu-aarch64"]), expected, atol=1e-4)
    if cpu != "generic":
        run_filter("k.o", arguments, compiler, ["qemu-aarch64", "-cpu", "cortex-a53"], status=1)


@pytest.mark.parametrize(("kind", "instruction"), [(np.int8, "sdot"), (np.uint8, "udot")])
def test_byte_products_on_aarch64_are_exact(cli, folder, kind, instruction):
    random, ends = np.random.default_rng(0), np.iinfo(kind)
    x, w = (random.integers(ends.min, ends.max + 1, s).astype(kind) for s in [(45, 131), (131, 70)])
    text = lowered(lambda x, w: jnp.matmul(x, w, preferred_element_type="i"), x, w).as_text()
    for output in ("k.s", "k.o"):
        machine = ("--target", "aarch64-linux-gnu", "--cpu", "neoverse-n1")
        cli("compile", "-", "-o", output, *machine, input=text)
    assert instruction in (folder / "k.s").read_text()
    got = run_filter("k.o", [x, w], ("aarch64-linux-gnu-gcc", "-static"), ["qemu-aarch64"])
    assert np.array_equal(got.view(np.int32), np.ravel(x.astype(np.int32) @ w))


@pytest.mark.parametrize("kind", [np.uint8, np.int8])
@pytest.mark.parametrize(("low", "high"), [(-64, 64), (-65, 64), (-64, 65), (-128, 127)])
def test_byte_products_use_vpmaddubsw_only_where_it_is_exact(cli, folder, kind, low, high):
    random, ends = np.random.default_rng(0), np.iinfo(kind)
    x = random.choice([ends.min, ends.max], (48, 256)).astype(kind)
    w = random.choice([low, high], (256, 256)).astype(np.int8)
    text = lowered(lambda x: jnp.matmul(x.astype("i"), w, preferred_element_type="i"), x).as_text()
    for output in ("k.s", "k.o"):
        cli("compile", "-", "-o", output, "--cpu", "haswell", input=text)
    assert ("vpmaddubsw" in (folder / "k.s").read_text()) == (max(-low, high) <= 64)
    got = run_filter("k.o", [x], ("cc",), ["qemu-x86_64", "-cpu", "Haswell"])
    assert np.array_equal(got.view(np.int32), np.ravel(x.astype(np.int32) @ w))


@pytest.mark.parametrize(("kind", "most"), [(np.uint8, 127), (np.uint8, 129), (np.int16, 255)])
def test_byte_products_of_clipped_values_are_exact(cli, folder, kind, most):
    random = np.random.default_rng(0)
    x = random.choice([0, np.iinfo(kind).max], (48, 256)).astype(kind)
    w = random.choice([-128, 127], (256, 256)).astype(np.int8)

    def product(x):
        return jnp.matmul(x.clip(0, most).astype("i"), w, preferred_element_type="i")

    cli("compile", "-", "-o", "k.o", "--cpu", "haswell", input=lowered(product, x).as_text())
    got = run_filter("k.o", [x], ("cc",), ["qemu-x86_64", "-cpu", "Haswell"])
    assert np.array_equal(got.view(np.int32), np.ravel(product(x)))


ARM = ("--target", "aarch64-linux-gnu", "--cpu", "neoverse-n1")


@pytest.mark.parametrize(
    ("machine", "instruction"), [(ARM, "sdot"), (("--cpu", "haswell"), "vpmaddubsw")], ids=str
)
def test_four_bit_weights_on_other_cpus(cli, folder, machine, instruction):
    model, x, expected = four_bit_layer(4, rows=3)
    onnx.save(model, "m.onnx")
    for output in ("k.s", "k.o"):
        cli("compile", "m.onnx", "-o", output, "--require-proved-kernels", *machine)
    assert instruction in (folder / "k.s").read_text()
    arm = ("aarch64-linux-gnu-gcc", "-static"), ["qemu-aarch64"]
    tools = arm if machine == ARM else (("cc",), ["qemu-x86_64", "-cpu", "Haswell"])
    assert_allclose(run_filter("k.o", [x], *tools), expected.ravel(), atol=1e-3)


def test_noise_is_fresh_until_it_is_seeded(cli, folder):
    model = parsed("g () => (float[4] y) { y = RandomNormal<shape = [4]>() }")
    onnx.save(model, "m.onnx")
    cli("compile", "m.onnx", "-o", "k.o")
    (folder / "draw.c").write_text("""#include <stdio.h>\n#include "k.h"
        int main(void) {
          float y[3][4];
          k_run(y[0], NULL);
          k_seed(7);
          k_run(y[1], NULL);
          k_run(y[2], NULL);
          return fwrite(y, sizeof y, 1, stdout) != 1;
        }""")
    subprocess.run(["cc", *C99, "draw.c", "k.o", "-lm", "-o", "draw"], check=True)
    first, second = (np.frombuffer(subprocess.check_output("./draw"), "4f") for _ in range(2))
    kernel = isoform.compile(model)
    kernel.seed(7)
    assert_array_equal(first[1:], [kernel(), kernel()])
    assert_array_equal(first[1:], second[1:])
    assert (first[0] != second[0]).all()


def test_an_old_cpu_runs_baseline_code_and_refuses_newer(cli, layer):
    text, arguments, expected = layer
    old = ["qemu-x86_64", "-cpu", "qemu64"]
    cli("compile", "-", "-o", "k.o", "--cpu", "x86-64", input=text)
    assert_allclose(run_filter("k.o", arguments, emulator=old), expected, atol=1e-4)
    cli("compile", "-", "-o", "k.o", "--cpu", "haswell", input=text)
    run_filter("k.o", arguments, emulator=old, status=1)


def test_loading_a_kernel_for_another_machine_is_an_error(cli):
    cli("compile", "-", "-o", "new.so", "--cpu", "skylake-avx512", input=AFFINE)
    older = ["qemu-x86_64", "-cpu", "Nehalem", shutil.which("isoform")]
    done = subprocess.run([*older, "run", "new.so", "--random"], capture_output=True, text=True)
    assert done.returncode == 1 and "this CPU lacks" in done.stderr
    cli("compile", "-", "-o", "arm.so", "--target", "aarch64-linux-gnu", input=AFFINE)
    assert (
        "not a shared library for this machine" in cli("run", "arm.so", "--random", status=1).stderr
    )


def test_two_kernels_link_into_one_program(cli, folder):
    cli("compile", "-", "-o", "first.o", input=unary("negate", "3xf32"))
    cli("compile", "-", "-o", "2nd-one.s", input=unary("abs", "3xf32"))
    cli("compile", "-", "-o", "2nd-one.o", input=unary("abs", "3xf32"))
    (folder / "both.c").write_text("""#include "first.h"\n#include "2nd-one.h"
        int main(void) {
          float x[] = {1, -2, 3}, y[3], z[3];
          if (first_run(x, y, NULL) || kernel_2nd_one_run(y, z, NULL)) return 1;
          return !(y[2] == -3 && z[1] == 2 && z[2] == 3);
        }""")
    for second in ("2nd-one.o", "2nd-one.s"):
        subprocess.run(["cc", *C99, "both.c", "first.o", second, "-o", "both"], check=True)
        subprocess.run(["./both"], check=True)


def test_names_stay_text_in_the_header(cli, folder):
    names = ['*/ "\n#error no??/\\ é', "int"]
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        "g (float a, float b) => (float y) { y = Sub(a, b) }"
    )
    for k, name in enumerate(names):
        model.graph.input[k].name = model.graph.node[0].input[k] = name
    onnx.save(model, "m.onnx")
    cli("compile", "m.onnx", "-o", "k.o")
    source = (
        '#include <stdio.h>\n#include "k.h"\nint main(void) { fputs(k_arguments[0].name, stdout); }'
    )
    (folder / "names.c").write_text(source)
    subprocess.run(["cc", *C99, "names.c", "-o", "names"], check=True)
    assert subprocess.check_output(["./names"]).decode() == names[0]


def test_a_library_runs_from_the_command_and_python_under_any_name(cli, folder):
    cli("compile", "-", "-o", "k.so", input=AFFINE)
    (folder / "k.so").rename("renamed.so")
    np.savez("in.npz", in0=X, in1=W, in2=B)
    cli("run", "renamed.so", "in.npz", "-o", "out.npz")
    assert_array_equal(np.load("out.npz")["out0"], Y)
    assert_array_equal(isoform.load("renamed.so")(X, W, B), Y)


def test_loading_again_gives_the_library_as_it_is_now(cli):
    kernels = []
    for op in ("negate", "abs"):
        cli("compile", "-", "-o", "k.so", input=unary(op, "4xf32"))
        kernels.append(isoform.load("k.so"))
    assert_array_equal([kernel(B) for kernel in kernels], [-B, B])


def test_a_library_that_was_cut_short_is_refused(cli, folder):
    cli("compile", "-", "-o", "k.so", input=AFFINE)
    whole = (folder / "k.so").read_bytes()
    for size in (0, 30, 1000, 5000, len(whole) - 1):
        (folder / "k.so").write_bytes(whole[:size])
        assert "'k.so' is" in cli("run", "k.so", "--random", status=1).stderr


def test_llvm_ir_is_the_same_each_time(cli, folder):
    texts = []
    for _ in range(2):
        cli("compile", "-", "-o", "k.ll", input=AFFINE)
        texts.append((folder / "k.ll").read_text())
    assert texts[0] == texts[1] and "define i32 @k_call(" in texts[0]


def test_a_library_holds_no_path_of_the_users(cli, folder):
    def steps(x, w):
        return jax.lax.fori_loop(0, 9, lambda _, y: jnp.tanh(y @ jnp.exp(w)), x)

    ones = np.ones((64, 64), np.float32)
    (folder / "secret.mlir").write_text(lowered(steps, ones, ones).as_text(debug_info=True))
    for flags in (), ("--no-optimize",):
        cli("compile", folder / "secret.mlir", "-o", "k.so", *flags)
        library = (folder / "k.so").read_bytes()
        assert b"secret" not in library and b"test_standalone" not in library
