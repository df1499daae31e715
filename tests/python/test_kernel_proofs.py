"""The verdict on each kernel, as users see it."""

import json
import pickle

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from programs import counting, lowered


def layer(x, w):
    y = jax.nn.softmax(x @ w)
    return jnp.sort(y, axis=1), jnp.cumsum(y * y + x[:, :1], axis=1)


LAYER = (layer, counting(70, 300), counting(300, 600))


@pytest.mark.parametrize("threads", [1, 2])
def test_each_kernel_has_its_verdict_its_steps_and_what_it_trusts(threads):
    kernel = isoform.compile(lowered(*LAYER), threads=threads, require_proved_kernels=True)
    kernels = pickle.loads(pickle.dumps(kernel)).report["kernels"]
    assert {each["verdict"] for each in kernels} == {"proved"}
    assert kernel.report["plan_faults"] == []
    steps = {step for each in kernels for step in each["steps"]}
    assert {"sums in register tiles", "wide running total"} <= steps
    assert "the routine order" in {t for k in kernels for t in k["trusted"]}


@pytest.mark.parametrize("numerics, steps", [("strict", []), ("relaxed", ["fused multiply-add"])])
def test_a_fused_multiply_add_is_a_reported_step(cli, tmp_path, numerics, steps):
    program = lowered(lambda x, y: x * y + x, counting(64), counting(64))
    flags = ("--cpu", "haswell", "--numerics", numerics, "--report", tmp_path / "report.json")
    cli("plan", "-", *flags, input=program.as_text())
    (kernel,) = json.loads((tmp_path / "report.json").read_text())["kernels"]
    assert kernel["steps"] == steps


def test_loops_and_branches_are_proved_with_the_kernels_in_them():
    def f(x, n):
        def step(k, y):
            y = jax.lax.cond(k % 2 == 0, jnp.tanh, lambda z: z.at[k].set(z[0]), y)
            return y.at[jnp.array([1, 1, 3])].add(y[:3] @ x)

        return jax.lax.fori_loop(0, n, step, x)

    program = lowered(f, counting(20, 20), np.int32(3))
    assert len(isoform.compile(program, require_proved_kernels=True).report["kernels"]) > 5


@pytest.mark.parametrize("command", [["run", "--random"], ["explain"], ["plan"]])
def test_the_commands_show_the_verdicts(cli, tmp_path, command):
    text, report = lowered(*LAYER).as_text(), tmp_path / "report.json"
    done = cli(command[0], "-", *command[1:], "--report", report, input=text)
    count = len(json.loads(report.read_text())["kernels"])
    wanted = {
        "run": f"kernels     {count} of {count} proved",
        "explain": f"{count} of {count} kernels proved, with",
        "plan": "  proved; trusts the routine order",
    }
    assert wanted[command[0]] in done.stdout + done.stderr


# A tile's rows run across images here, which leaves divisions in every index.
@pytest.mark.parametrize("spread, dilation", [(1, 4), (2, 1), (4, 2)])
def test_convolutions_with_channels_first_are_proved(spread, dilation):
    def f(x, w):
        return jax.lax.conv_general_dilated(
            x, w, (1, 1), [(8, 8)] * 2, (spread,) * 2, (dilation,) * 2
        )

    program = lowered(f, counting(2, 17, 13, 29), counting(42, 17, 3, 3))
    kernel = isoform.compile(program, require_proved_kernels=True)
    assert "sums in register tiles" in {s for k in kernel.report["kernels"] for s in k["steps"]}
