"""JAX functions, compiled by isoform."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, overload

import numpy as np

from ._api import compile
from ._arrays import Array, dense
from ._isoform import Error
from ._kernel import Kernel
from ._options import as_list, rule_file


class JitFunction:
    """Compiles for each new set of argument shapes and static values, and returns NumPy arrays."""

    def __init__(
        self,
        function: Callable[..., Any],
        static_argnums: int | Iterable[int],
        static_argnames: str | Iterable[str],
        options: dict[str, Any],
    ) -> None:
        functools.update_wrapper(self, function)
        self.__dict__.pop("_kernels", None)  # Those of another JitFunction.
        self._function = function
        self._options: dict[str, Any] = options | {
            "rules": [rule_file(r) for r in as_list(options.get("rules"))]
        }
        self._numbers = {static_argnums} if isinstance(static_argnums, int) else set(static_argnums)
        self._names = (
            {static_argnames} if isinstance(static_argnames, str) else set(static_argnames)
        )
        if self._numbers or self._names:
            self._match_names_and_positions()

    @functools.cached_property
    def _kernels(self) -> Callable[[], dict[Any, tuple[Kernel, Any]]]:
        """Gives a table for JAX's present settings. Like jax.jit's, it goes with clear_caches()."""
        from jax._src.util import cache

        return cache(max_size=None)(lambda: {})  # type: ignore[no-any-return]

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        kernel, structure, arrays = self._prepare(arguments, named)
        results = kernel(*arrays)
        return structure.unflatten(results if isinstance(results, tuple) else [results])

    def kernel(self, /, *arguments: Any, **named: Any) -> Kernel:
        """The kernel that a call with these arguments runs, on their flattened arrays."""
        return self._prepare(arguments, named)[0]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __reduce__(self) -> Any:
        module = inspect.getmodule(self._function)
        if getattr(module, name := getattr(self._function, "__qualname__", ""), None) is self:
            return name  # Used as a decorator, it has taken the function's name.
        return JitFunction, (self._function, self._numbers, self._names, self._options)

    def _match_names_and_positions(self) -> None:
        """A static argument is static however it is passed."""
        declared = list(inspect.signature(self._function).parameters.values())
        kinds = {parameter.kind for parameter in declared}
        names = [p.name for p in declared if p.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD]
        if inspect.Parameter.VAR_KEYWORD not in kinds:
            for name in self._names - {parameter.name for parameter in declared}:
                raise Error(f"static_argnames: the function has no parameter {name!r}")
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            if not all(-len(names) <= k < len(names) for k in self._numbers):
                raise Error(f"static_argnums: the function has {len(names)} positional parameters")
            self._numbers = {k % len(names) for k in self._numbers}
        for position, name in enumerate(names):
            if position in self._numbers or name in self._names:
                self._numbers.add(position)
                self._names.add(name)

    def _prepare(
        self, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Kernel, Any, list[Array]]:
        import jax

        static: dict[int | str, Any] = {}
        if self._numbers or self._names:
            numbers = {k + len(arguments) if k < 0 else k for k in self._numbers}
            static |= {k: value for k, value in enumerate(arguments) if k in numbers}
            static |= {name: value for name, value in named.items() if name in self._names}
            arguments = tuple(None if k in static else v for k, v in enumerate(arguments))
            named = {name: value for name, value in named.items() if name not in static}
        leaves, structure = jax.tree_util.tree_flatten((arguments, named))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            raise Error("isoform.jit must be outermost: put it around jax.grad, vmap or jit")

        arrays = [as_jax_would(leaf, k) for k, leaf in enumerate(leaves)]
        weak = [is_weakly_typed(leaf) for leaf in leaves]
        types = tuple((a.shape, a.dtype, w) for a, w in zip(arrays, weak, strict=True))
        key = (structure, types, tuple((k, type(value), value) for k, value in static.items()))
        kernels = self._kernels()
        try:
            found = kernels.get(key)
        except TypeError as error:
            raise Error(f"a static argument must be hashable: {error}") from None
        if found is None:
            found = kernels[key] = self._compile(structure, types, static)
        return *found, arrays

    def _compile(
        self, structure: Any, types: Iterable[tuple[Any, Any, bool]], static: dict[int | str, Any]
    ) -> tuple[Kernel, Any]:
        import jax

        def flat(*leaves: Any) -> Any:
            arguments, named = structure.unflatten(leaves)
            arguments = [static.get(k, value) for k, value in enumerate(arguments)]
            named |= {name: value for name, value in static.items() if isinstance(name, str)}
            return self._function(*arguments, **named)

        specs = [jax.ShapeDtypeStruct(shape, dtype, weak_type=weak) for shape, dtype, weak in types]
        lowered = jax.jit(flat, keep_unused=True).trace(*specs).lower(lowering_platforms=("cpu",))
        return compile(lowered, **self._options), lowered.out_tree


def is_weakly_typed(leaf: Any) -> bool:
    return type(leaf) in (int, float) or bool(getattr(leaf, "weak_type", False))


def as_jax_would(leaf: Any, position: int) -> Array:
    """Narrows 64-bit types unless JAX is set to keep them."""
    import jax

    if jax.dtypes.issubdtype(getattr(leaf, "dtype", np.float32), jax.dtypes.prng_key):
        raise Error("pass jax.random.key_data(key), and wrap_key_data it inside the function")
    # A Python integer that the narrow type cannot hold is refused, not wrapped.
    narrow = np.dtype(jax.dtypes.canonicalize_dtype(np.int64)) if type(leaf) is int else None
    array = dense(leaf, f"array {position} of the arguments", narrow)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    donate_argnums: int | Iterable[int] = (),
    donate_argnames: str | Iterable[str] = (),
    **options: Any,
) -> JitFunction: ...


@overload
def jit(
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    donate_argnums: int | Iterable[int] = (),
    donate_argnames: str | Iterable[str] = (),
    **options: Any,
) -> Callable[[Callable[..., Any]], JitFunction]: ...


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    donate_argnums: int | Iterable[int] = (),
    donate_argnames: str | Iterable[str] = (),
    **options: Any,
) -> Any:
    """Like `jax.jit`, with pytrees and static arguments. `options` are those of `compile`.

    Arrays that the function closes over become weights, which are folded and packed. To donate
    an argument only permits its reuse, and a `jit` function never overwrites its caller's arrays.
    """

    def wrap(function: Callable[..., Any]) -> JitFunction:
        return JitFunction(function, static_argnums, static_argnames, options)

    return wrap if function is None else wrap(function)
