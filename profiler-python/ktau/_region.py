"""Regions, as context managers and as decorators."""

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, cast, overload

from ._library import native

Function = TypeVar("Function", bound=Callable[..., Any])
Kind = Literal["function", "marker", "wrapper", "general"]

_KINDS = {"function": 0, "marker": 1 << 9, "wrapper": 1 << 10, "general": 3 << 9}
_SEPARATE = 1 << 8
# What a call gives, as `Kind` in native/proxy.c numbers it.
_VALUE, _GENERATOR, _COROUTINE, _AWAITABLE_GENERATOR, _ASYNC_GENERATOR = range(5)
# The descriptors that cannot be called, each with the attribute that holds its function.
_ACCESSORS: dict[type, str] = {
    property: "fget",
    functools.cached_property: "func",
    functools.partialmethod: "func",
    functools.singledispatchmethod: "func",
}
_IMMUTABLE_TYPE = 1 << 8


def _name_of(target: object) -> str:
    for kind, attribute in _ACCESSORS.items():
        if isinstance(target, kind):
            return _name_of(getattr(target, attribute))
    return getattr(target, "__qualname__", None) or repr(target)


def _result_kind(function: object) -> int:
    if inspect.iscoroutinefunction(function):
        return _COROUTINE
    if inspect.isasyncgenfunction(function):
        return _ASYNC_GENERATOR
    if not inspect.isgeneratorfunction(function):
        return _VALUE
    flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
    return _AWAITABLE_GENERATOR if flags & inspect.CO_ITERABLE_COROUTINE else _GENERATOR


def _code_named(function: object, name: object) -> object:
    """The function's code, if `python -m ktau` would give its region this name too."""
    if not inspect.isfunction(function):
        return None
    code, module = function.__code__, function.__globals__.get("__name__")
    prefix = "" if module in ("__main__", "__mp_main__") else f"{module}."
    return code if name == prefix + getattr(code, "co_qualname", code.co_name) else None


class Region(native.Region):
    """What `region` returns. It keeps no state, so threads and recursive calls may share one."""

    def __init__(self, name: str, file: str, line: int, flags: int, labels: Iterable[str]) -> None:
        labels = (labels,) if isinstance(labels, str) else tuple(labels)
        super().__init__(name, file, line, flags, labels)
        self._arguments = (name, file, line, flags, labels)

    def __reduce__(self) -> tuple[object, ...]:
        return Region, self._arguments

    def __call__(self, function: Function) -> Function:
        """Each step of a generator or coroutine is one call, so other tasks' work stays out."""
        return cast(Function, self._decorate(function))

    def _decorate(self, target: object) -> object:
        if isinstance(target, staticmethod | classmethod):
            method = type(target)(cast(Any, self._decorate(target.__func__)))
            vars(method).update(vars(target))
            return method
        if isinstance(target, property):
            for part, replace in (("fget", "getter"), ("fset", "setter"), ("fdel", "deleter")):
                if (function := getattr(target, part)) is not None:
                    target = getattr(target, replace)(self._decorate(function))
            return target
        if isinstance(target, functools.singledispatchmethod):
            for kind, function in list(target.dispatcher.registry.items()):
                target.register(kind, self(function))
            return target
        if isinstance(target, functools.cached_property | functools.partialmethod):
            descriptor = copy.copy(target)
            vars(descriptor)["func"] = self._decorate(target.func)
            return descriptor
        if isinstance(target, type) and not target.__flags__ & _IMMUTABLE_TYPE:
            return self._decorate_class(target)
        if not callable(target):
            raise TypeError(f"a region cannot decorate {target!r}, which cannot be called")
        namesake = _code_named(target, self._arguments[0])
        return native.wrap(self, target, _result_kind(target), namesake)

    def _decorate_class(self, target: type) -> type:
        """It stays the same class, for `isinstance`, subclasses and pickles."""
        initialize, create = (inspect.getattr_static(target, it) for it in ("__init__", "__new__"))
        if initialize is object.__init__ and create is not object.__new__:
            type.__setattr__(target, "__new__", self._decorate(create))
        else:
            type.__setattr__(target, "__init__", self._decorate(initialize))
        return target


@overload
def region(
    name: str, /, *, kind: Kind = ..., labels: Iterable[str] = ..., separate: bool = ...
) -> Region: ...
@overload
def region(name: Function, /) -> Function: ...
def region(
    name: str | Function,
    /,
    *,
    kind: Kind = "function",
    labels: Iterable[str] = (),
    separate: bool = False,
) -> Region | Function:
    """A region: `with region("name"):`, `@region("name")` or just `@region`.

    A call that an exception leaves is flagged as failed. A `with` block must not hold an `await`
    or a `yield`: decorate the function instead.
    """
    if kind not in _KINDS:
        raise ValueError(f"{kind!r} is no kind of region; choose one of {', '.join(_KINDS)}")
    caller = sys._getframe(1)
    place = (caller.f_code.co_filename, caller.f_lineno)
    flags = _KINDS[kind] | (_SEPARATE if separate else 0)
    if callable(name) or isinstance(name, (classmethod, *_ACCESSORS)):
        return Region(_name_of(name), *place, flags, labels)(cast(Function, name))
    return Region(name, *place, flags, labels)
