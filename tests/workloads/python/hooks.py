"""Shares the interpreter's hooks with cProfile, and marks regions across functions."""

import contextlib
import cProfile
import os
import pstats
import sys

import ktau


def before():
    os.getppid()


def during():
    os.getppid()


def after():
    [].append(os.getppid())


@ktau.region
def marked_too():
    os.getppid()


@contextlib.contextmanager
def timed():
    with ktau.region("body"):
        yield


before()
marked_too()
with timed():
    os.getppid()
with cProfile.Profile() as profile:
    during()
print([figures[0] for place, figures in pstats.Stats(profile).stats.items() if "during" in place])
after()
if sys.argv[1:] == ["remove"]:
    sys.monitoring.set_events(4, 0)
