"""Regions, as context managers and as decorators."""

import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from typing import Any, Literal, TypeVar, cast, overload

from ._library import encode, library, region_handle

Function = TypeVar("Function", bound=Callable[..., Any])
Kind = Literal["function", "marker", "wrapper", "general"]

_KINDS = {"function": 0, "marker": 1 << 9, "wrapper": 1 << 10, "general": 3 << 9}
_SEPARATE = 1 << 8


class Region:
    """What `region` returns. It keeps no state, so threads and recursive calls may share one."""

    def __init__(self, name: str, file: str, line: int, flags: int, labels: Iterable[str]) -> None:
        self._handle = region_handle(name, file, line, flags)
        self._labels = [encode(it) for it in ([labels] if isinstance(labels, str) else labels)]

    def __enter__(self) -> None:
        library.ktau_region_start(self._handle)
        for label in self._labels:
            library.ktau_label(label)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, Exception) and kind is not StopAsyncIteration:
            library.ktau_flag_error()
        library.ktau_region_stop(self._handle)

    def __call__(self, function: Function) -> Function:
        """Each step of a generator or coroutine is one call, so other tasks' work stays out."""

        def plain(*arguments: object, **keywords: object) -> object:
            with self:
                return function(*arguments, **keywords)

        def generator(*arguments: object, **keywords: object) -> Generator[Any, Any, Any]:
            return (yield from self._in_steps(function(*arguments, **keywords)))

        async def coroutine(*arguments: object, **keywords: object) -> object:
            return await self._in_steps(function(*arguments, **keywords))

        async def stream(*arguments: object, **keywords: object) -> AsyncGenerator[Any, Any]:
            items = function(*arguments, **keywords)
            step = items.asend(None)
            while True:
                try:
                    item = await self._in_steps(step)
                except StopAsyncIteration:
                    return
                try:
                    step = items.asend((yield item))
                except BaseException as error:
                    step = items.athrow(error)

        wrapper: Callable[..., Any] = plain
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.isasyncgenfunction(function):
            wrapper = stream
        return cast(Function, functools.wraps(function)(wrapper))

    @types.coroutine
    def _in_steps(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        step: Callable[[Any], Any] = steps.send
        argument = None
        while True:
            with self:
                try:
                    yielded = step(argument)
                except StopIteration as end:
                    return end.value
            try:
                step, argument = steps.send, (yield yielded)
            except BaseException as error:
                step, argument = steps.throw, error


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
    if callable(name):
        return Region(getattr(name, "__qualname__", repr(name)), *place, flags, labels)(name)
    return Region(name, *place, flags, labels)
