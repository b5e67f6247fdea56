"""Knows nothing of ktau. For a line with 1, callers of one `os.getppid` take their turns.
Another number is the depth of a recursion."""

import os
import sys
import threading


def ask():
    os.getppid()


def first():
    for _ in range(300):
        ask()


class Job:
    def second(self):
        for _ in range(500):
            ask()


def as_key(_):
    return ask() or 0


def sorts():
    sorted(range(7), key=as_key)


def steps():
    for _ in range(11):
        yield ask()


def in_thread():
    for _ in range(13):
        ask()


def in_child():
    for _ in range(17):
        ask()
    os._exit(0)


def made_at_run_time():
    """Each function is freed before the next is made, which then has the same addresses."""
    for number in range(1, 6):
        names = {"ask": ask}
        exec(f"def made_{number}():\n for _ in range({number}): ask()\nmade_{number}()", names)
        names.clear()


def deep(depth):
    deep(depth - 1) if depth else ask()


def asleep():
    is_asleep.set()
    os.read(os.pipe()[0], 1)


def work():
    first()
    Job().second()
    sorts()
    list(steps())
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    os.waitpid(os.fork() or in_child(), 0)
    made_at_run_time()


sys.setrecursionlimit(2000)
is_asleep = threading.Event()
threading.Thread(target=asleep, daemon=True).start()
is_asleep.wait()
print("ready", flush=True)
for line in sys.stdin:
    work() if int(line) == 1 else deep(int(line))
    print("done", flush=True)
