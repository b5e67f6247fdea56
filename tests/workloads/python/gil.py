"""One thread computes, and keeps another from the GIL each time that it wakes up."""

import threading
import time

done = False


def hog() -> None:
    while not done:
        sum(range(500_000))


def serve() -> None:
    for _ in range(40):
        time.sleep(0.001)


thread = threading.Thread(target=hog)
# ktaud needs a moment to find the interpreter.
time.sleep(0.3)
thread.start()
serve()
done = True
thread.join()
