"""isoform and its peers, each set up to run one workload."""

import importlib.util
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import isoform
import jax
import numpy as np
from workload import JaxProgram, OnnxProgram

Call = Callable[[], Any]


@dataclass
class Entrant:
    name: str
    call: Call
    compile_seconds: float


def build(name: str, make: Callable[[], Call]) -> Entrant:
    """Compile time runs to the first result, so that lazy compilation counts."""
    start = time.perf_counter()
    call = make()
    call()
    return Entrant(name, call, time.perf_counter() - start)


def stablehlo(program: JaxProgram) -> str:
    return str(jax.jit(program.function).lower(*program.inputs, *program.weights).as_text())


def ours(program: JaxProgram | OnnxProgram, threads: int, optimize: bool = True) -> Entrant:
    source: Any
    if isinstance(program, JaxProgram):
        source, inputs = stablehlo(program), program.inputs
        constants = dict(enumerate(program.weights, start=len(inputs)))
    else:
        source, inputs, constants = program.path, list(program.inputs.values()), {}

    def make() -> Call:
        kernel = isoform.compile(
            source, constants=constants, threads=threads, optimize=optimize, cache=False
        )
        return lambda: kernel(*inputs)

    return build("isoform" if optimize else "unoptimized", make)


def xla(program: JaxProgram) -> list[Entrant]:
    """With the weights as arguments, and as constants: either may be the faster."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def entrant(function: Callable[..., Any], arrays: list[np.ndarray]) -> Entrant:
        arguments = [jax.device_put(a) for a in arrays]
        lowered = jax.jit(function).lower(*arguments)

        def make() -> Call:
            compiled = lowered.compile()
            return lambda: jax.block_until_ready(compiled(*arguments))

        return build("XLA", make)

    entrants = [entrant(program.function, program.inputs + program.weights)]
    if weights := [jax.numpy.asarray(w) for w in program.weights]:
        entrants.append(entrant(lambda *x: program.function(*x, *weights), program.inputs))
    return entrants


def onnx_runtime(program: OnnxProgram, threads: int) -> Entrant:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3

    def make() -> Call:
        session = onnxruntime.InferenceSession(program.path, options, ["CPUExecutionProvider"])
        return lambda: session.run(None, program.inputs)

    return build("ONNX Runtime", make)


def iree(program: JaxProgram, threads: int) -> Entrant:
    """The weights are arguments, already on the device."""
    from iree import compiler, runtime

    text = stablehlo(program)

    def make() -> Call:
        flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-opt-data-tiling"]
        binary = compiler.compile_str(
            text, input_type="stablehlo", target_backends=["llvm-cpu"], extra_args=flags
        )
        config = runtime.Config("local-sync" if threads == 1 else "local-task")
        module = runtime.load_vm_module(
            runtime.VmModule.copy_buffer(config.vm_instance, binary), config
        )
        arrays = [runtime.asdevicearray(config.device, a) for a in program.inputs + program.weights]
        main = module["main"]
        return lambda: main(*arrays)

    return build("IREE", make)


def openvino(program: OnnxProgram, threads: int) -> Entrant:
    from openvino import Core

    def make() -> Call:
        core = Core()
        model = core.read_model(program.path)
        model.reshape({name: list(array.shape) for name, array in program.inputs.items()})
        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda: list(request.infer(program.inputs).values())

    return build("OpenVINO", make)


def main_peers(program: JaxProgram | OnnxProgram, threads: int) -> list[Entrant]:
    return xla(program) if isinstance(program, JaxProgram) else [onnx_runtime(program, threads)]


def other_peer(program: JaxProgram | OnnxProgram, threads: int) -> Entrant | None:
    """IREE or OpenVINO, if it is installed."""
    if isinstance(program, JaxProgram):
        return iree(program, threads) if importlib.util.find_spec("iree") else None
    return openvino(program, threads) if importlib.util.find_spec("openvino") else None
