"""What the engine guarantees to, and enforces on, a user's own method."""

from dataclasses import dataclass

import numpy as np
import pytest

import birchlog
from birchlog import Accept, BirchlogError, Outlook, Reject, Solution
from birchlog.engine.guided.method import Guided
from birchlog.engine.paper import Hmrf

ROW_COUNT = 60
FEATURES = np.random.default_rng(0).normal(size=(ROW_COUNT, 4))
ZEROS = np.zeros(ROW_COUNT, int)


@dataclass
class Modulo:
    """Labels each row by its number, and ignores all feedback."""

    modulus: int = 3
    pins = True

    def start(self, problem):
        labels = np.arange(problem.state.row_count) % self.modulus
        return Solution(labels, Outlook(np.full(len(labels), 0.75), np.arange(len(labels))))

    def solve(self, problem):
        return self.start(problem)


def create_with_solver(solve):
    method = Modulo()
    method.solve = solve
    return birchlog.create(None, FEATURES, clusters=3, method=method)


@pytest.mark.parametrize(
    "mutate",
    [
        lambda problem: problem.points.fill(0),
        lambda problem: problem.state.labels.fill(0),
        lambda problem: problem.state.entries.fill(0),
        lambda problem: problem.neighborhoods.index.fill(0),
        lambda problem: problem.neighborhoods.members.rows.fill(0),
        lambda problem: problem.state.knowledge.accepted_cluster.fill(0),
        lambda problem: problem.state.knowledge.names.clear(),
        lambda problem: setattr(problem.state, "next_cluster", 0),
    ],
)
def test_the_problem_is_read_only(mutate):
    with create_with_solver(mutate) as project:
        project.mark([Accept("first", [0, 1])])
        digest = project.digest
        with pytest.raises((ValueError, AttributeError), match=r"read-only|immutable|mappingproxy"):
            project.recluster()
        assert project.digest == digest


@pytest.mark.parametrize(
    ("solution", "expected_message"),
    [
        (ZEROS, "ndarray, not a Solution"),
        (Solution(ZEROS[1:]), "`labels` must hold one whole number for each of the 60 rows"),
        (Solution(ZEROS + 0.5), "`labels` .* not float64"),
        (Solution(ZEROS - 1), "`labels` holds -1"),
        (Solution(ZEROS + 2**32), "`labels` holds 4294967296"),
        (Solution(ZEROS, entries=ZEROS - 1), "`entries` holds -1"),
        (Solution(ZEROS, constraints=-1), "`constraints`"),
        (Solution(ZEROS, centres=(60,)), "`centres` holds 60"),
        (Solution(ZEROS, outlook=ZEROS), "not an Outlook"),
        (Solution(ZEROS, Outlook(ZEROS + np.nan)), "`confidence`"),
        (Solution(ZEROS, Outlook(ZEROS + 90)), "`confidence`"),
        (Solution(ZEROS, Outlook(ZEROS, certainty=ZEROS[1:])), "`certainty`"),
        (Solution(ZEROS, Outlook(ZEROS, [60])), "`queue` holds 60"),
        (
            Solution(
                ZEROS, Outlook(ZEROS), posterior=birchlog.Posterior.from_probabilities([0], [[1]])
            ),
            "`posterior.top_probability` must hold",
        ),
    ],
)
def test_an_invalid_solution_is_refused_with_its_field(solution, expected_message):
    with create_with_solver(lambda problem: solution) as project:
        with pytest.raises(BirchlogError, match=f"Modulo .*{expected_message}"):
            project.recluster()
        assert project.position == 1


def test_the_engine_enforces_feedback_on_a_method_that_ignores_it():
    with birchlog.create(None, FEATURES, clusters=3, method=Modulo) as project:
        project.mark([Accept(0, [0]), Accept(1, [3]), Accept(2, [2]), Reject(0, [6])])
        project.answer(9, 10, same=True)
        project.answer(12, 15, same=False)
        project.recluster()
        labels = project.labels
        assert labels[3] == 1 and labels[6] != 0
        assert labels[9] == labels[10] and labels[12] != labels[15]
        assert project.confidence[6] == 0
        assert project.replay().digest == project.digest


def test_parameters_are_logged_restored_and_checked(tmp_path):
    path = tmp_path / "project"
    birchlog.create(path, FEATURES, method=Modulo(modulus=5)).close()
    birchlog.backup(path, tmp_path / "backup.zip")
    birchlog.restore(tmp_path / "backup.zip", tmp_path / "restored")
    with birchlog.open(tmp_path / "restored", method=Modulo) as project:
        assert project.setup.parameters == {"modulus": 5}
        project.recluster()
        assert len(project.clusters()) == 5
    with (
        birchlog.open(path, method=Modulo(modulus=4)) as project,
        pytest.raises(BirchlogError, match="modulus=5, not modulus=4"),
    ):
        project.recluster()


@pytest.mark.parametrize("method", [Modulo, Modulo(modulus=4)], ids=["class", "instance"])
def test_a_fork_changes_a_parameter_and_replays_both_values(tmp_path, method):
    birchlog.create(tmp_path / "old", FEATURES, method=Modulo(modulus=5)).close()
    birchlog.fork(tmp_path / "old", tmp_path / "new", method=Modulo(modulus=4))
    with birchlog.open(tmp_path / "new", method=method) as project:
        assert len(project.clusters()) == 4
        assert project.replay().digest == project.digest


@pytest.mark.parametrize(("method", "name"), [(Hmrf, "hmrf"), (Guided(basis_size=64), "guided")])
def test_a_built_in_class_reopens_without_being_passed(tmp_path, method, name):
    birchlog.create(tmp_path / "project", FEATURES, method=method).close()
    with birchlog.open(tmp_path / "project") as project:
        project.recluster()
        assert project.method == name
        assert project.replay().digest == project.digest


def test_a_parameter_of_guided_is_validated():
    with pytest.raises(BirchlogError, match="max_landmarks must be at most 10,000"):
        Guided(max_landmarks=10**9)


def test_a_sweep_varies_the_strategy_only_for_a_method_that_uses_one():
    data = birchlog.Dataset.of(FEATURES, np.arange(ROW_COUNT) % 3)
    results = birchlog.simulate(
        data, methods=[Modulo, "hmrf"], strategies=[1, 6], seeds=[0], rounds=1, jobs=1
    )
    assert [run.strategy for run in results.runs] == [None, "1", "6"]


def test_a_small_exact_window_still_holds_the_newest_examples(generate_blobs):
    features, classes = generate_blobs(100, 100)
    with birchlog.create(None, features, method=Guided(max_exact_examples=64)) as project:
        project.mark(Accept(str(classes[row]), [row]) for row in range(150))
        _, solution = project._session.engine.solve(project._session.state.copy())
    variances = solution.posterior.compute_covariance(np.array([149, 0])).diagonal()
    assert variances[0] < 0.1 < variances[1]
