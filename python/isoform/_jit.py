"""Stands where jax.jit does."""

import functools
import inspect
import types
import weakref
from collections.abc import Callable
from typing import Any, overload

from . import _isoform
from ._kernel import Kernel, kernel_for
from ._options import make_options
from ._source import Source

# The keywords of jax.jit that the marked function needs too. The others concern only the outermost.
OF_ARGUMENTS = ("static_argnums", "static_argnames", "donate_argnums", "donate_argnames")


def named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def renamed(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords)

    renamed.__name__ = name
    return renamed


class JitFunction(_isoform.JitCaller):
    """A function of jax.jit, with all its methods, whose work is done by isoform's kernels."""

    def __init__(self, function: Callable[..., Any], keywords: dict[str, Any]) -> None:
        import jax

        from ._jax_lowering import Settings, marked

        functools.update_wrapper(self, function, updated=())
        self._function, self._keywords = function, keywords
        own = dict(keywords)
        of_jax = {k: own.pop(k) for k in inspect.signature(jax.jit).parameters if k in own}
        of_arguments = {k: of_jax[k] for k in OF_ARGUMENTS if k in of_jax}
        fallback = own.pop("fallback", True)
        if unknown := own.keys() - inspect.signature(make_options).parameters:
            raise TypeError(f"jit() got an unexpected keyword argument {min(unknown)!r}")
        self._settings = Settings(make_options(**own), fallback)
        name = getattr(function, "__name__", "function")
        inner = jax.jit(named(marked(name, self._settings), function), **of_arguments)
        self._jitted = jax.jit(named(name, inner), **of_jax)
        static = {k: value for k, value in of_arguments.items() if k.startswith("static")}
        self._plain = jax.jit(named(name, function), keep_unused=True, **static)
        self._kernels: weakref.WeakKeyDictionary[Any, Kernel] = weakref.WeakKeyDictionary()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "_cache_size":
            raise AttributeError(name)
        return getattr(self._jitted, name)

    def kernel(self, /, *arguments: Any, **keywords: Any) -> Kernel:
        """The whole function for these arguments, as a kernel on their flattened NumPy arrays."""
        from ._jax_lowering import lowered_for_isoform

        traced = self._plain.trace(*arguments, **keywords)
        if traced.jaxpr not in self._kernels:
            source = Source(lowered_for_isoform(self._settings, traced), None, None)
            self._kernels[traced.jaxpr] = kernel_for(source, self._settings.options)
        return self._kernels[traced.jaxpr]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        module = inspect.getmodule(self._function)
        if getattr(module, name := getattr(self._function, "__qualname__", ""), None) is self:
            return name  # Used as a decorator, it has taken the function's name.
        return JitFunction, (
            self._function,
            self._keywords | {"rules": self._settings.options.rules},
        )


@overload
def jit(function: Callable[..., Any], /, **keywords: Any) -> JitFunction: ...


@overload
def jit(**keywords: Any) -> Callable[[Callable[..., Any]], JitFunction]: ...


def jit(function: Callable[..., Any] | None = None, /, **keywords: Any) -> Any:
    """Like `jax.jit`, with its keywords and the options of `compile`.

    Arrays that the function closes over become weights, which are folded and packed. What isoform
    cannot compile is left to XLA with a warning, or is an error if `fallback` is False.
    """

    def wrap(function: Callable[..., Any]) -> JitFunction:
        return JitFunction(function, keywords)

    return wrap if function is None else wrap(function)
