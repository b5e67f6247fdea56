"""Regions by hand: `sudo ktaud -- python regions.py`."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

import ktau


@ktau.region
def load(pages: int) -> None:
    for _ in range(pages):
        with ktau.region("parse", labels=["pure python"]):
            os.getppid()
    ktau.event("pages", pages)


@ktau.region("check")
def check() -> None:
    raise ValueError("an exception flags the call as failed")


@ktau.region
async def fetch() -> int:
    os.getppid()
    await asyncio.sleep(0)
    return 7


@ktau.region
async def rows() -> AsyncIterator[int]:
    for _ in range(2):
        yield os.getppid()


async def other_task() -> None:
    async for _ in rows():
        os.getppid()


async def serve() -> int:
    return (await asyncio.gather(fetch(), other_task()))[0]


load(3)
with contextlib.suppress(ValueError):
    check()
print("fetched", asyncio.run(serve()))
_, cost = ktau.measure(os.getppid)
syscalls = cost.groups["SYSCALL"]
print("system calls:", syscalls.calls if syscalls else "not measured")
