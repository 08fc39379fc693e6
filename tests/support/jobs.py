"""Jobs for other processes to run, which therefore live in a module that they can import."""

import os
import signal


def work(item):
    """Return the process's id. What the file is named says how to fail first."""
    if item.name == "raises":
        raise ValueError("a bad item")
    if item.name == "always-dies" or (item.name == "dies-once" and not item.exists()):
        item.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return os.getpid()
