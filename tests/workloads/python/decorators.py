"""Prints all that a program can see of decorated functions. With `plain`, nothing is decorated."""

import asyncio
import collections.abc as abc
import contextlib
import copy
import dataclasses
import functools
import inspect
import multiprocessing
import os
import pickle
import sys
import traceback
import types
import typing
import weakref

import ktau

region = (lambda target: target) if sys.argv[1] == "plain" else ktau.region


@region
def function(first: int, second=2, *rest, named=3, **more) -> int:
    """Adds."""
    os.getppid()
    return first + second + named + len(rest) + len(more)


@region
def generator(count):
    try:
        for number in range(count):
            print("sent", (yield number))
    except KeyError:
        yield "caught"
    finally:
        print("generator ends")
    return "result"


@region
@types.coroutine
def old_coroutine():
    yield
    return 5


@region
async def coroutine(value):
    await asyncio.sleep(0)
    os.getppid()
    return value + await old_coroutine()


@region
async def stream():
    try:
        while True:
            print("streamed", (yield os.getppid() > 0))
    finally:
        await asyncio.sleep(0)
        print("stream ends")


@contextlib.contextmanager
@region
def manager():
    yield "managed"


@region
@functools.lru_cache
def cached(number):
    return number


@region
def depth():
    try:
        return depth() + 1
    except RecursionError:
        return 0


@region
def fails():
    raise ValueError(sys._getframe(1).f_code.co_name)


@region
@dataclasses.dataclass
class Point:
    x: int


@region
class Pair(typing.NamedTuple):
    x: int


class Job:
    @region
    def __init_subclass__(cls):
        print("subclass", cls.__name__)

    @region
    def method(self):
        return type(self).__name__

    @region
    @classmethod
    def outer_class(cls):
        return cls.__name__

    @classmethod
    @region
    def inner_class(cls):
        return cls.__name__

    @region
    @staticmethod
    def outer_static():
        return "static"

    @staticmethod
    @region
    def inner_static():
        return "static"

    @region
    @property
    def size(self):
        """How large."""
        return vars(self).get("_size")

    @region
    @size.setter
    def size(self, size):
        self._size = size

    @region
    @functools.cached_property
    def once(self):
        print("computed")
        return 1

    @region
    @functools.singledispatchmethod
    def by_type(self, value):
        return "any"

    @by_type.register
    def _(self, value: int):
        return "int"


class Special(Job):
    pass


def describe(target):
    questions = [name for name in dir(inspect) if name.startswith("is")]
    kinds = (abc.Iterable, abc.Generator, abc.Awaitable, abc.AsyncGenerator, abc.Callable)
    print([name for name in questions if getattr(inspect, name)(target)])
    print([kind.__name__ for kind in kinds if isinstance(target, kind)])
    print(target.__name__, target.__qualname__, repr(target).split(" at ")[0])
    assert weakref.ref(target)() is target


def attempt(action, *arguments):
    try:
        print(action(*arguments))
    except BaseException:
        print(traceback.format_exc())


async def tasks():
    print(await coroutine(1), await asyncio.create_task(coroutine(2)))
    cancelled = asyncio.create_task(coroutine(3))
    cancelled.cancel()
    print(await asyncio.gather(cancelled, return_exceptions=True))
    items = stream()
    describe(items)
    print(await anext(items), await items.asend("this"))
    await items.aclose()
    # The loop closes this one when it shuts down.
    async for _ in stream():
        break


def main():
    for target in (function, generator, coroutine, stream, Job.method, Job().method, Point):
        describe(target)
        print(inspect.signature(target), inspect.getfullargspec(target), inspect.getdoc(target))
        print(inspect.getsourcelines(target)[1], typing.get_type_hints(target))
    for target in (function, coroutine, Job.method, Job.outer_static, cached, Point):
        print(pickle.loads(pickle.dumps(target)) is target, copy.deepcopy(target) is target)
    print(pickle.loads(pickle.dumps(Job().method))(), pickle.loads(pickle.dumps(Point(1))))
    print(function(1), function(1, 2, 3, named=4, other=5), isinstance(Point(2), Point), Pair(1))
    function.mark = 1
    print(vars(function), cached(1), cached(1), cached.cache_info())

    job = Special()
    for owner in (job, Special):
        print(owner.outer_class(), owner.inner_class(), owner.outer_static(), owner.inner_static())
    job.size = 3
    print(job.size, Job.size.__doc__, job.once, job.once, job.by_type(1), job.by_type(""))

    steps = generator(3)
    describe(steps)
    print(inspect.getgeneratorstate(steps), next(steps), steps.send("a"), steps.throw(KeyError))
    attempt(next, steps)
    attempt(generator)
    attempt(function)
    attempt(fails)
    unstarted = coroutine(0)
    describe(unstarted)
    unstarted.close()
    with manager() as value:
        print(value)
    sys.setrecursionlimit(600)
    print("depth", depth())
    asyncio.run(tasks())
    sys.stdout.flush()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.map(function, [1]))


main()
