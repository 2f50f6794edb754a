"""Sweeps: metrics, executors, resumption and kept projects."""

from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, v_measure_score
from support.dask import start_dask_cluster

import birchlog
from birchlog import BirchlogError, Dataset, Results
from birchlog.engine import events as ev
from birchlog.simulator import sweep as sweeps
from birchlog.simulator.run_cache import RunCache
from birchlog.simulator.sweep import Sweep


def strip_timings(results):
    return [
        (run.digest, {name: row for name, row in run.measures.items() if "seconds" not in name})
        for run in results.runs
    ]


def test_a_kept_run_replays_and_its_log_confirms_every_metric(small_dataset, run_sweep, tmp_path):
    sweep_options = {"scenarios": ["expert"], "seeds": [3], "rounds": 3}
    results = run_sweep(**sweep_options, keep=tmp_path)
    assert strip_timings(results) == strip_timings(run_sweep(**sweep_options))
    (run,), true_names = results.runs, np.array(small_dataset.class_names)[small_dataset.classes]
    with birchlog.open(tmp_path / "scenario-expert-paper-6-seed-3.birchlog") as project:
        assert project.replay().digest == run.digest
        rounds = [r for r in project.records() if isinstance(r.event, ev.Reclustered)]
        for number, record in enumerate(rounds, 1):
            view = project.at(record.position)
            is_correct = (
                np.array([view.names.get(cluster) for cluster in view.labels]) == true_names
            )
            expected = {
                "round": number,
                "v_measure": v_measure_score(true_names, view.labels),
                "ari": adjusted_rand_score(true_names, view.labels),
                "accuracy": is_correct.mean(),
                "unseen_accuracy": is_correct[~view.confirmed].mean(),
                "shown": view.confirmed.sum(),
                "constraints": record.event.constraints,
                "entries": len(set(view.entries)),
                "clusters": len(set(view.labels)),
                "objective": view.objective,
            }
            actual = {name: run.measures[name][number] for name in expected}
            assert actual == pytest.approx(expected)


def test_a_sweep_has_every_combination_and_guided_once(small_dataset):
    sweep_options = {
        "methods": ["guided", "hmrf"],
        "strategies": [2, "2", 5],
        "scenarios": [1, "expert"],
    }
    cases = Sweep.from_options(small_dataset, **sweep_options, seeds=np.arange(3)).cases
    assert len({case.name for case in cases}) == len(cases) == 2 * 3 * 3
    assert {str(case.variant) for case in cases} == {"guided", "hmrf 2", "hmrf 5"}
    assert {
        str(case.variant) for case in Sweep.from_options(small_dataset, strategies=3).cases
    } == {"paper 3"}


def test_processes_and_a_dask_cluster_that_loses_a_worker_give_the_same_runs(
    run_sweep, tmp_path, monkeypatch
):
    (tmp_path / "own").mkdir()  # Not where the Dask workers could import it.
    (tmp_path / "own" / "lazy_strategy.py").write_text(
        "import birchlog\ndef nothing(feedback): return birchlog.Constraints()"
    )
    monkeypatch.syspath_prepend(tmp_path / "own")
    from lazy_strategy import nothing

    sweep_options = {"methods": ["paper", "hmrf"], "strategies": [6, nothing], "error_rate": 0.05}
    expected = strip_timings(run_sweep(**sweep_options))
    assert len({digest for digest, _ in expected}) == 8
    assert strip_timings(run_sweep(**sweep_options, jobs=2)) == expected
    with start_dask_cluster(tmp_path) as cluster:

        def kill_worker(stage, done_count=0, total=None):
            if done_count == 1:
                cluster.workers[0].kill()

        assert (
            strip_timings(
                run_sweep(**sweep_options, scheduler=cluster.address, on_progress=kill_worker)
            )
            == expected
        )
        assert cluster.workers[0].wait() != 0


def test_the_run_cache_skips_only_identical_runs(small_dataset, tmp_path, monkeypatch):
    run_case = Mock(wraps=sweeps.run_case)
    monkeypatch.setattr(sweeps, "run_case", run_case)

    def count_executed_runs(data=small_dataset, **sweep_options):
        run_case.reset_mock()
        options = {"methods": "paper", "rounds": 1, "seeds": [0, 1]} | sweep_options
        cached_sweep = Sweep.from_options(data, **options)
        run_cache = RunCache(tmp_path, cached_sweep.dataset_info, cached_sweep.conditions)
        cached_sweep.run(jobs=1, run_cache=run_cache)
        return run_case.call_count

    assert [count_executed_runs(), count_executed_runs(), count_executed_runs(seeds=[1, 2])] == [
        2,
        0,
        1,
    ]
    assert count_executed_runs(error_rate=0.1) == count_executed_runs(entries=50) == 2
    assert (
        count_executed_runs(Dataset.of(small_dataset.features[:, 1:], small_dataset.classes)) == 2
    )
    for file in tmp_path.iterdir():
        file.write_text("{")
    assert count_executed_runs() == 2


def test_a_kept_project_is_never_overwritten(run_sweep, tmp_path):
    first = run_sweep(seeds=[0], keep=tmp_path)
    assert strip_timings(run_sweep(seeds=[0], keep=tmp_path)) == strip_timings(first)
    (path,) = tmp_path.iterdir()
    with birchlog.open(path) as project:
        project.rename(0, "mine")
    with pytest.raises(BirchlogError, match="holds another history"):
        run_sweep(seeds=[0], keep=tmp_path)
    with birchlog.open(path) as project:
        assert project.names == {0: "mine"}


@pytest.mark.parametrize("scenario", [3, "expert"])
@pytest.mark.parametrize("method", ["guided", "paper"])
def test_a_run_continues_after_every_item_was_shown(
    small_dataset, run_sweep, tmp_path, method, scenario
):
    data = Dataset.of(small_dataset.features[:30], small_dataset.classes[:30] % 2)
    results = run_sweep(data, methods=[method], scenarios=[scenario], seeds=[0], rounds=4)
    assert results.runs[0].measures["unseen_accuracy"][-1] is None
    results.save(tmp_path / "results.json")
    assert Results.load(tmp_path / "results.json") == results


def test_the_dataset_digest_depends_only_on_the_values(small_dataset):
    renamed = Dataset.of(
        small_dataset.features.astype(np.uint8), [f"n{9 - k}" for k in small_dataset.classes]
    )
    assert renamed.digest() == small_dataset.digest()
    assert (
        Dataset.of(small_dataset.features, np.roll(small_dataset.classes, 1)).digest()
        != small_dataset.digest()
    )


@pytest.mark.parametrize(
    ("sweep_options", "message"),
    [
        ({"methods": ["papr"]}, "no method 'papr'"),
        ({"strategies": [7]}, "no strategy '7'"),
        ({"strategies": []}, "list of strategies is empty"),
        ({"strategies": [partial(min), partial(max)]}, "Two of the strategies"),
        ({"methods": ["guided"], "strategies": [1, 2]}, "guided uses no strategy"),
        ({"scenarios": [8]}, "no scenario '8'"),
        ({"scenarios": ["random:31"]}, "at most 30"),
        ({"seeds": [-1]}, "A seed must be at least 0"),
        ({"seeds": range(60_000), "scenarios": [1, 2]}, "120,000 runs"),
        ({"rounds": 0}, "rounds must be at least 1"),
        ({"error_rate": 5}, "share from 0 to 1"),
        ({"error_rate": float("nan")}, "share from 0 to 1"),
        ({"clusters": 601}, "more clusters"),
        ({"keep": "kept", "scheduler": "anywhere"}, "leave out --scheduler"),
        ({"data": np.eye(3)}, "Dataset.of"),
    ],
)
def test_invalid_options_are_refused_with_the_cause(run_sweep, sweep_options, message):
    with pytest.raises(BirchlogError, match=message):
        run_sweep(**sweep_options)


@pytest.mark.parametrize(
    ("classes", "message"),
    [([0, 1], "one class for each"), ([1, 1, 1], "one class"), ([0, np.nan, 1], "Row 1 has no")],
)
def test_bad_classes_are_refused(classes, message):
    with pytest.raises(BirchlogError, match=message):
        Dataset.of(np.eye(3), classes)
