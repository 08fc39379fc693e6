"""Jobs for other processes to run, which therefore live in a module that they can import."""

import os
import signal


def work(item):
    """Return the process's id. What the file is named says how to fail first."""
    if item.name == "raises":
        raise ValueError("a bad item")
    deaths = item.stat().st_size if item.exists() else 0
    if item.name == "always-dies" or deaths < {"dies-once": 1, "dies-twice": 2}.get(item.name, 0):
        item.write_bytes(bytes(deaths + 1))
        os.kill(os.getpid(), signal.SIGKILL)
    return os.getpid()
