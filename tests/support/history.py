import shutil

import pytest
from fault_injection import users


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """A read-only `ReferenceProject`, shared by the session."""
    return users.create_reference_project(tmp_path_factory.mktemp("original") / "original")


@pytest.fixture
def project_path(reference, tmp_path):
    """The path of a writable copy of `reference`."""
    return shutil.copytree(reference.path, tmp_path / "p.birchlog")
