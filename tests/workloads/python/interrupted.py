"""Exceptions at every instant: from a signal handler, and at the limit of recursion."""

import itertools
import os
import signal

import ktau

is_armed = False


def on_timer(*_):
    global is_armed
    if is_armed:
        is_armed = False
        raise KeyboardInterrupt


def leaf():
    pass


def steps():
    yield leaf()


@ktau.region("decorated")
def decorated():
    leaf()
    for _ in steps():
        len("built in")


def spin(depth):
    """The outermost call catches the exceptions of the inner ones, and then does its work."""
    global is_armed
    if depth > 0:
        return decorated() if depth == 3 else spin(depth + 1)
    try:
        is_armed = True
        for _ in itertools.count():
            spin(1)
    except KeyboardInterrupt:
        os.getppid()


def descend():
    decorated()
    descend()


def after():
    with ktau.region("marked after"):
        os.getppid()


signal.signal(signal.SIGALRM, on_timer)
signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
for _ in range(1000):
    spin(0)
signal.setitimer(signal.ITIMER_REAL, 0)
try:
    descend()
except RecursionError:
    print("caught")
after()
