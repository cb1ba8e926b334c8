"""Where the programs under test are, and how to wait for them."""

import os
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("AMPOULE_BUILD", "build")
AMPOULE = BUILD / "ampoule"

# Only a failing test waits this long.
PATIENCE = 60


def wait_for(condition, what, patience=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value
