#!/usr/bin/env python3
"""Runs the samples of PyTorch's operator database through the back end, beside eager mode.

Results and gradients are compared in f32, and results in i64. Needs PyTorch, expecttest and
hypothesis: docs/testing.md.
"""

import argparse
import collections
import logging
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from isoform.torch import graphs
from isoform.torch._decompositions import decompositions
from isoform.torch._ops import TRANSLATIONS
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

# Their results are unspecified, or drawn under a seed of their own that Dynamo cannot trace.
UNSPECIFIED = "empty", "new_empty", "resize"


def core_ops() -> Iterator[Any]:
    names = {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
    for name in sorted(n.removeprefix("aten::") for n in names if n.startswith("aten::")):
        packet = getattr(torch.ops.aten, name)
        overloads = (getattr(packet, overload) for overload in packet.overloads())
        yield from (op for op in overloads if torch.Tag.core in op.tags)


def is_compiled(op: Any) -> bool:
    is_composite = op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    return op in TRANSLATIONS or op in decompositions() or is_composite


def top_k(x: Any, k: int, dim: int = -1, *rest: Any) -> Any:
    """PyTorch does not say which of equal elements it takes, so a place counts by what it holds."""
    values, places = torch.topk(x, k, dim, *rest)
    return values, x.gather(dim, places)


def with_gradients(function: Callable[..., Any], sample: Any) -> Any:
    def fresh(x: Any) -> Any:
        return (
            x.detach().clone().requires_grad_(x.requires_grad) if x.layout == torch.strided else x
        )

    given = pytree.tree_map_only(torch.Tensor, fresh, (sample.input, sample.args, sample.kwargs))
    torch.manual_seed(0)
    results = function(given[0], *given[1], **given[2])
    inputs, outputs = (
        [x for x in pytree.tree_leaves(tree) if isinstance(x, torch.Tensor) and x.requires_grad]
        for tree in (given, results)
    )
    if not inputs or not outputs:
        return results, ()
    weights = [torch.arange(y.numel()).cos().reshape(y.shape).to(y.dtype) for y in outputs]
    slopes = torch.autograd.grad(outputs, inputs, weights, allow_unused=True)
    return results, [
        torch.zeros_like(x) if g is None else g for x, g in zip(inputs, slopes, strict=True)
    ]


def outcome(op: Any, sample: Any, backend: str, dynamic: bool) -> tuple[str, str]:
    """The verdict "no kernel" is for views, for noise and for what Dynamo does not trace."""
    eager = top_k if op.name == "topk" else op.get_op()
    try:
        want = with_gradients(eager, sample)
    except Exception:
        return "skipped", ""
    torch.compiler.reset()
    before = graphs()
    try:
        function = torch.compile(lambda *a, **k: eager(*a, **k), backend=backend, dynamic=dynamic)
        got = with_gradients(function, sample)
    except Exception as error:
        return "failed", f"{type(error).__name__}: {error}"[:300]
    try:
        torch.testing.assert_close(got, want, rtol=2e-4, atol=2e-4, equal_nan=True)
    except (AssertionError, TypeError, ValueError) as error:
        return "wrong", " ".join(str(error).split())[:300]
    own = [graph for graph in graphs() if graph not in before]
    if left := {name for graph in own for name in graph.left_to_pytorch}:
        return "left", ", ".join(sorted(left))
    return "compiled" if any(graph.reports for graph in own) else "no kernel", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of ops (default: all)")
    parser.add_argument("--samples", type=int, default=10**6, help="the most for an op and a type")
    parser.add_argument("--part", default="1/1", help="K/N takes every N-th op, from the K-th")
    parser.add_argument("--dynamic", action="store_true", help="leaves every size open")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    first, step = map(int, options.part.split("/"))
    counts: collections.Counter[str] = collections.Counter()
    for op in op_db[first - 1 :: step]:
        if op.name.startswith(UNSPECIFIED) or (options.names and op.name not in options.names):
            continue
        for dtype in {torch.float32, torch.int64} & set(op.supported_dtypes("cpu")):
            has_gradient = dtype.is_floating_point and op.supports_autograd
            samples = list(op.sample_inputs("cpu", dtype, requires_grad=has_gradient))
            order = sorted(
                range(len(samples)), key=lambda k: zlib.crc32(f"{op.name}{dtype}{k}".encode())
            )
            for k in order[: options.samples]:
                verdict, detail = outcome(op, samples[k], "isoform", options.dynamic)
                is_bad = verdict in ("wrong", "failed")
                # PyTorch's own tracing and decompositions stand before any back end.
                if is_bad and outcome(op, samples[k], "aot_eager", options.dynamic)[0] == verdict:
                    verdict = "also without isoform"
                counts[verdict] += 1
                if verdict not in ("compiled", "no kernel", "skipped"):
                    print(
                        f"{verdict}: {op.name} {op.variant_test_name} {dtype} {k}: {detail}",
                        flush=True,
                    )
    core = list(core_ops())
    missing = [str(op) for op in core if not is_compiled(op)]
    print(dict(counts))
    print(f"{len(core) - len(missing)} of {len(core)} Core ATen ops are compiled; not", *missing)
    return int(counts["wrong"] + counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
