import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import endolens  # noqa: F401 (turns the libraries' telemetry off before any test imports them)

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side, on tiny tensors

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real frames. Tests that need it are skipped where it is absent."""
    if "ENDOLENS_DATA" not in os.environ:
        pytest.skip("set ENDOLENS_DATA to a folder of real frames")
    return Path(os.environ["ENDOLENS_DATA"])


@pytest.fixture(scope="session")
def cli():
    """Run the command line in a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "endolens", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run
