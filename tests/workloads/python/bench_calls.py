"""Prints the nanoseconds of a small call, of a job of the standard library and of a system call."""

import ast
import inspect
import os
import time

TREE = ast.parse(inspect.getsource(inspect.getattr_static))


def small():
    pass


def calls():
    for _ in range(5000):
        small()


def library():
    ast.unparse(TREE)


def system_calls(depth=0):
    if depth < 10:
        return deeper(depth)
    for _ in range(1000):
        os.getppid()


def deeper(depth):
    system_calls(depth + 1)


for job, count in ((calls, 5000), (library, 1), (system_calls, 1000)):
    batches = []
    for _ in range(41):
        start_ns = time.perf_counter_ns()
        job()
        batches.append(time.perf_counter_ns() - start_ns)
    print(job.__name__, sorted(batches)[10] / count)
