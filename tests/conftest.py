import numpy as np
import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = [
    "support.cli",
    "support.exchange",
    "support.history",
    "support.images",
    "support.labelling",
    "support.models",
    "support.simulation",
]

# No deadline: the first example includes numba's compile time.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def digits():
    """scikit-learn's 1,797 digits: features and true classes."""
    from sklearn.datasets import load_digits

    features, classes = load_digits(return_X_y=True)
    return features.astype(np.float32), classes


@pytest.fixture(scope="session", autouse=True)
def isolated_home_directories(tmp_path_factory):
    """Point the XDG directories at temporary ones, so that no test touches the user's files."""
    with pytest.MonkeyPatch.context() as patch:
        for directory_type in ("CONFIG", "DATA", "STATE"):
            patch.setenv(
                f"XDG_{directory_type}_HOME", str(tmp_path_factory.mktemp(directory_type.lower()))
            )
        patch.delenv("BIRCHLOG_AUTHOR", raising=False)
        yield
