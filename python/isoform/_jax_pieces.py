"""Cuts a jaxpr into the pieces that isoform compiles, and the equations that are left to XLA."""

import collections
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from . import _isoform
from ._isoform import Error
from ._jax_source import is_key
from ._kernel import compile_program
from ._options import Options
from ._source import Source

TARGET = "isoform"
WITH_BODIES = "closed_call", "cond", "custom_jvp_call", "custom_vjp_call", "jit", "scan", "while"


class Apart(Error):
    """A nested function has options of its own, and so is compiled by itself."""


class Stretch:
    """Neighbouring equations, as a function of what they read that gives what is read later."""

    def __init__(self, whole: Any, begin: int, end: int) -> None:
        self.whole, self.begin, self.end = whole, begin, end
        self.equations = whole.eqns[begin:end]
        made = [v for equation in self.equations for v in equation.outvars]
        later = variables([v for e in whole.eqns[end:] for v in e.invars] + list(whole.outvars))
        read = variables([v for equation in self.equations for v in equation.invars])
        inner = set(made)
        self.inputs = [v for v in read if v not in inner]
        self.outputs = [v for v in made if v in later]

    def evaluate(self, known: dict[Any, Any]) -> list[Any]:
        effects = {effect for equation in self.equations for effect in equation.effects}
        unnamed = self.whole.debug_info.with_unknown_names()
        part = core.Jaxpr([], self.inputs, self.outputs, self.equations, effects, unnamed)
        return list(jax.core.eval_jaxpr(part, [], *[known[v] for v in self.inputs]))


def variables(atoms: Sequence[Any]) -> dict[Any, None]:
    """In order, and each once."""
    return dict.fromkeys(atom for atom in atoms if not isinstance(atom, core.Literal))


def value_of(atom: Any, known: dict[Any, Any]) -> Any:
    return atom.val if isinstance(atom, core.Literal) else known[atom]


def as_bits(value: Any) -> Any:
    return jax.random.key_data(value) if is_key(value) else value


def spec_of(variable: Any) -> Any:
    aval = variable.aval
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


class Cutter:
    """Evaluates jaxprs under a trace, in which each piece becomes a call of its kernel."""

    def __init__(self, options: Options, lower: Callable[..., Any], is_ours: Callable[[Any], bool]):
        self._options, self._lower, self._is_ours = options, lower, is_ours
        self.tickets: list[_isoform.Ticket] = []
        self.left: dict[str, str] = {}  # Why each primitive was left to XLA.

    def evaluate(self, closed: Any, *arguments: Any, donated: Sequence[bool] = ()) -> list[Any]:
        whole = closed.jaxpr
        weights = dict(zip(whole.constvars, closed.consts, strict=True))
        known = weights | dict(zip(whole.invars, arguments, strict=True))
        given_up = {v for v, is_donated in zip(whole.invars, donated, strict=False) if is_donated}
        read = functools.cache(
            lambda begin, end: self._read(Stretch(whole, begin, end), weights, given_up)
        )

        def refused(begin: int, end: int) -> list[int]:
            if begin == end or not isinstance(read(begin, end), Error):
                return []
            middle = (begin + end) // 2
            return [begin] if middle == begin else refused(begin, middle) + refused(middle, end)

        begin, count = 0, len(whole.eqns)
        for end in [*refused(0, count), count]:
            if (piece := Stretch(whole, begin, end)).outputs:
                if isinstance(program := read(begin, end), Error):  # Only as a whole, as too long.
                    self.left.setdefault(f"{end - begin} equations", str(program))
                    results = piece.evaluate(known)
                else:
                    values = [known[v] for v in piece.inputs if v not in weights]
                    results = self._call(program, piece, values)
                known.update(zip(piece.outputs, results, strict=True))
            if end < count:
                alone = Stretch(whole, end, end + 1)
                known.update(self._apart(alone, read(end, end + 1), known))
            begin = end + 1
        return [value_of(v, known) for v in whole.outvars]

    def _read(
        self, piece: Stretch, weights: dict[Any, Any], given_up: Collection[Any]
    ) -> _isoform.Program | Error:
        if any(equation.effects for equation in piece.equations):
            return Error("it has a side effect")
        inputs = [v for v in piece.inputs if v not in weights]
        if not all(isinstance(v.aval, jax.core.ShapedArray) for v in inputs + piece.outputs):
            return Error("it takes or gives something other than arrays")

        def function(*values: Any) -> list[Any]:
            return piece.evaluate(weights | dict(zip(inputs, values, strict=True)))

        takers = collections.Counter((v.aval.shape, v.aval.dtype) for v in piece.outputs)
        donors = []
        for position, v in enumerate(inputs):
            if v in given_up and not is_key(v.aval) and takers[v.aval.shape, v.aval.dtype] > 0:
                takers[v.aval.shape, v.aval.dtype] -= 1
                donors.append(position)
        try:
            return Source(self._lower(function, map(spec_of, inputs)), None, None, donors).program()
        except Error as refusal:
            return refusal

    def _call(self, program: _isoform.Program, piece: Stretch, values: list[Any]) -> Any:
        kernel = compile_program(program, self._options)
        self.tickets.append(ticket := _isoform.Ticket(kernel._native))
        specs = [spec_of(v) for v in piece.outputs]
        call = jax.ffi.ffi_call(
            TARGET,
            [jax.eval_shape(as_bits, spec) if is_key(spec) else spec for spec in specs],
            input_output_aliases={d["argument"]: d["result"] for d in kernel.report["donations"]},
        )
        results = call(*map(as_bits, values), ticket=np.int64(ticket.number))
        return [
            jax.random.wrap_key_data(bits, dtype=spec.dtype) if is_key(spec) else bits
            for bits, spec in zip(results, specs, strict=True)
        ]

    def _apart(
        self, alone: Stretch, refusal: _isoform.Program | Error, known: dict[Any, Any]
    ) -> dict[Any, Any]:
        (equation,) = alone.equations
        if equation.primitive is core.primitives.remat_p:  # By now it is a plain call.
            given = [value_of(v, known) for v in equation.invars]
            results = self.evaluate(core.ClosedJaxpr(equation.params["jaxpr"], []), *given)
            return dict(zip(equation.outvars, results, strict=True))
        alone.equations = [self._with_cut_bodies(equation, refusal)]
        return dict(zip(alone.outputs, alone.evaluate(known), strict=True))

    def _with_cut_bodies(self, equation: Any, refusal: _isoform.Program | Error) -> Any:
        """XLA runs the loop or the branch, and isoform what it can of the bodies."""
        if self._is_ours(equation):
            return equation  # It is cut when it is lowered.

        def cut(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(cut, value))
            if not isinstance(value, core.ClosedJaxpr):
                return value
            return jax.make_jaxpr(functools.partial(self.evaluate, value))(*value.in_avals)

        if equation.primitive.name in WITH_BODIES:
            return equation.replace(params={k: cut(v) for k, v in equation.params.items()})
        if not isinstance(refusal, Apart):
            self.left.setdefault(equation.primitive.name, str(refusal))
        return equation
