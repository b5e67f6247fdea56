"""Prints what a program sees of how it was started, and ends as its first argument says."""

import atexit
import os
import signal
import sys
import traceback

print(sys.argv, sys.path, sys.getprofile(), sys.exc_info(), hasattr(sys, "last_value"))
print({name: type(value).__name__ for name, value in globals().items()}, __file__, __package__)
print(sys.modules["__main__"].__dict__ is globals(), sys.excepthook is sys.__excepthook__)
print([name for name in ("inspect", "subprocess", "typing") if name in sys.modules])
print(traceback.format_stack())
atexit.register(print, "at exit")


def depth():
    try:
        return depth() + 1
    except RecursionError:
        return 0


def end(how):
    if how == "status":
        sys.exit(7)
    elif how == "message":
        sys.exit("a message")
    elif how == "interrupt":
        # A shell's background job starts with it ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.kill(os.getpid(), signal.SIGINT)
        signal.pause()
    elif how == "hook":
        sys.excepthook = lambda *error: print(traceback.format_exception(*error))
    if how != "well":
        raise BaseException(how) from ValueError("the cause")


print(depth())
end(sys.argv[1])
