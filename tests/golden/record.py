"""Regenerate the golden logs and the sweep baselines: python tests/golden/record.py"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import birchlog
from birchlog.engine.events import REVISION
from birchlog.engine.registry import METHODS, STRATEGIES
from birchlog.simulator.run import create_user

GOLDEN_DIRECTORY = Path(__file__).parent
DIGESTS_PATH = GOLDEN_DIRECTORY / "digests.json"
SETTINGS_BY_LOG = {
    "guided": {"method": "guided"},
    "hmrf": {"method": "hmrf"},
    **{f"paper-{number}": {"method": "paper", "strategy": number} for number in STRATEGIES},
}
OPTIONS_BY_SWEEP = {
    "agent": {"methods": METHODS, "strategies": STRATEGIES, "scenarios": [2], "rounds": 4},
    "expert": {"methods": METHODS, "scenarios": ["expert"], "rounds": 4},
}


def create_history(path, **settings):
    """Apply every action type to a subset of the digits, with label noise. Return the digest."""
    digits = birchlog.Dataset.digits()
    dataset = birchlog.Dataset.of(digits.features[:400, 16:48], digits.classes[:400])
    agent, expert = (create_user(dataset, scenario, 0.1, seed=0) for scenario in ("2", "expert"))
    with birchlog.create(path, dataset.features[:350], author="golden", **settings) as project:
        for user in (agent, agent, agent, expert):
            user.take_turn(project)
            project.recluster()
        project.split(
            max(project.clusters(), key=lambda cluster: cluster.size - cluster.confirmed).number
        )
        project.add(dataset.features[350:])
        project.recluster()
        project.answer(360, 361, same=False)
        project.audit(10)
        expert.take_turn(project)
        project.recluster()
        project.remove([0, 1, 2])
        project.undo()
        project.redo()
        project.recluster()
        return project.digest


def record_logs(force):
    recorded = json.loads(DIGESTS_PATH.read_text()) if DIGESTS_PATH.exists() else {}
    with tempfile.TemporaryDirectory() as scratch_directory:
        digests = {
            name: create_history(Path(scratch_directory, name), **settings)
            for name, settings in SETTINGS_BY_LOG.items()
        }
        if recorded.get("revision") == REVISION and recorded["digests"] != digests and not force:
            sys.exit(
                "The digests have changed. If the engine now computes other labels, raise REVISION "
                "in engine/events.py. If only these histories changed, or this revision was never "
                "released, add --force."
            )
        for name in SETTINGS_BY_LOG:
            (GOLDEN_DIRECTORY / f"{name}.zip").unlink(missing_ok=True)
            birchlog.backup(Path(scratch_directory, name), GOLDEN_DIRECTORY / f"{name}.zip")
    DIGESTS_PATH.write_text(json.dumps({"revision": REVISION, "digests": digests}, indent=2) + "\n")


def record_baselines():
    """Rerun each sweep, print any regression against its baseline, and overwrite the baseline."""
    for name, sweep_options in OPTIONS_BY_SWEEP.items():
        file, results = (
            GOLDEN_DIRECTORY / f"{name}.json",
            birchlog.simulate(jobs=1, **sweep_options),
        )
        try:
            comparison = birchlog.compare(file, results)
            if comparison.passed:
                print(f"{file.name}: nothing dropped")
            else:
                print(comparison)
        except birchlog.BirchlogError as error:
            print(error)
        results.save(file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--force", action="store_true", help="even under the same revision")
    record_logs(parser.parse_args().force)
    record_baselines()
