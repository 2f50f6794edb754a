import pytest

import birchlog


@pytest.fixture(scope="session")
def small_dataset(digits):
    """A `Dataset` of the first 600 digits."""
    features, classes = digits
    return birchlog.Dataset.of(features[:600], classes[:600], "small")


@pytest.fixture(scope="session")
def run_sweep(small_dataset):
    """A function that runs a short sweep in this process. Keywords override its options."""

    def run_sweep(data=small_dataset, **sweep_options):
        defaults = {"methods": ["paper"], "scenarios": [2], "seeds": [0, 1], "rounds": 2, "jobs": 1}
        return birchlog.simulate(data, **defaults | sweep_options)

    return run_sweep
