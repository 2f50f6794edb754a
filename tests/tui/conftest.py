import pytest
from support.tui import create_project


@pytest.fixture
def project(tmp_path):
    with create_project(tmp_path / "pets.birchlog") as project:
        yield project


@pytest.fixture(autouse=True)
def isolated_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("NO_COLOR", raising=False)
