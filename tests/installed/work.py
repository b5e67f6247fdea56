"""Run with the installed wheel by `cargo xtask dist --check`."""

import os

import ktau

with ktau.region("work"):
    for _ in range(25):
        os.getppid()
