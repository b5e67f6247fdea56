"""Greenlets that switch in the middle of functions and of marked regions."""

import os

import greenlet
import ktau

switches = []
greenlet.settrace(lambda event, _: switches.append(event))


def worker(name, calls):
    with ktau.region(name):
        for _ in range(10):
            main.switch()
            for _ in range(calls):
                os.getppid()


def abandoned():
    with ktau.region("abandoned region"):
        main.switch()


def schedule():
    workers = [greenlet.greenlet(worker), greenlet.greenlet(worker)]
    workers[0].switch("first", 1)
    workers[1].switch("second", 2)
    greenlet.greenlet(abandoned).switch()
    while any(workers):
        for each in workers:
            each.switch()
        with ktau.region("between"):
            os.getppid()


main = greenlet.getcurrent()
with ktau.region("scheduler"):
    schedule()
print(len(switches))
