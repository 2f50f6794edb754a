"""Fixtures that run the command-line interface in this process."""

import sys

import pytest
from typer.testing import CliRunner

from birchlog.cli.main import app, main


@pytest.fixture
def temporary_working_directory(tmp_path, tmp_path_factory, monkeypatch):
    """Change to `tmp_path`, and use new XDG data and state directories."""
    monkeypatch.chdir(tmp_path)
    for variable in ("XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def invoke_cli(temporary_working_directory):
    """A function that invokes a command and asserts exit code 0. A `BirchlogError` propagates."""

    def invoke_cli(*arguments, stdin=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return invoke_cli


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """A function that calls `main` and asserts the exit `status`.

    It returns stdout, followed by stderr if `status` is not 0.
    """

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["birchlog", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        assert (exit_info.value.code or 0) == status, stderr
        if status:
            return stdout + stderr
        return stdout

    return run


@pytest.fixture
def invoke_command_line(tmp_path, monkeypatch):
    """A function that invokes a command `line` in an empty directory and asserts its exit `code`.

    A `BirchlogError` propagates.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def invoke_command_line(line, code=0):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke_command_line
