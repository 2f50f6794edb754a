"""Kill writers, corrupt projects and backups, and forge events. A failure reports its seed."""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

from . import backups, corruption, forgeries, kills, users

TRIAL_MODULES = {"kills": kills, "damages": corruption, "forgeries": forgeries, "backups": backups}


def main():
    parser = argparse.ArgumentParser(prog="python -m fault_injection", description=__doc__)
    for name, module in TRIAL_MODULES.items():
        parser.add_argument(f"--{name}", type=int, default=0, metavar="N", help=module.__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        # This also loads the kernels, so that forked children need not.
        reference = users.create_reference_project(Path(scratch_directory, "original"))
        for name, module in TRIAL_MODULES.items():
            counts, seed, start = Counter(), arguments.seed, time.monotonic()
            while counts[name] < getattr(arguments, name):
                with tempfile.TemporaryDirectory(dir=scratch_directory) as directory:
                    try:
                        counts += module.run_trial(seed, Path(directory), reference)
                    except BaseException as error:
                        error.add_note(f"Run it again with --{name} 1 --seed {seed}")
                        raise
                seed += 1
            if counts:
                counts["seconds"] = round(time.monotonic() - start)
                print(json.dumps(counts, sort_keys=True), flush=True)


main()
