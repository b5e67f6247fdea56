"""A program that knows nothing of ktau: `sudo ktaud -- python -m ktau workers.py`."""

import multiprocessing
import os
import threading


def work(calls: int) -> None:
    for _ in range(calls):
        os.getppid()


def main() -> None:
    work(1)
    thread = threading.Thread(target=work, args=(2,), name="reader")
    thread.start()
    thread.join()
    for process in (
        multiprocessing.get_context("fork").Process(target=work, args=(3,)),
        multiprocessing.get_context("spawn").Process(target=work, args=(4,)),
    ):
        process.start()
        process.join()


if __name__ == "__main__":
    main()
