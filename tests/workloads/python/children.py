"""Each start method's child, and its own child, call `work` with a count of their own."""

import _thread
import concurrent.futures
import multiprocessing
import os
import signal
import sys


class Answer:
    """A class of the main module, which must survive the way back."""


def work(calls):
    for _ in range(calls):
        os.getppid()
    return Answer()


def parent(method, calls):
    work(calls)
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        print(method, isinstance(pool.submit(work, calls + 1).result(), Answer), flush=True)


def in_bare_thread(done):
    work(7)
    done.release()


if __name__ == "__main__":
    if sys.argv[1:] == ["terminate"]:
        child = multiprocessing.Process(target=signal.pause)
        child.start()
        child.terminate()
        child.join()
        sys.exit()
    for calls, method in ((1, "fork"), (3, "spawn"), (5, "forkserver")):
        child = multiprocessing.get_context(method).Process(target=parent, args=(method, calls))
        child.start()
        child.join()
        print(child.exitcode, flush=True)
    done = _thread.allocate_lock()
    done.acquire()
    _thread.start_new_thread(in_bare_thread, (done,))
    done.acquire()
