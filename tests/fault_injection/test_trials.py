"""A short run of every fault injection trial, in a subprocess because the trials fork."""

import json
import subprocess
import sys
from pathlib import Path

TRIAL_COUNTS = {"kills": 30, "damages": 40, "forgeries": 20, "backups": 60}


def test_no_fault_loses_or_misreads_an_answer():
    options = [f"--{name}={count}" for name, count in TRIAL_COUNTS.items()]
    command = [sys.executable, "-m", "fault_injection", *options]
    output = subprocess.check_output(command, cwd=Path(__file__).parent.parent, text=True)
    outcomes = dict(zip(TRIAL_COUNTS, map(json.loads, output.splitlines()), strict=True))
    assert all(outcomes[name][name] >= count for name, count in TRIAL_COUNTS.items())
    assert outcomes["kills"]["acknowledged"] and outcomes["backups"]["refused"]
