"""Invalid options fail early, suggested commands run as printed, and interrupts exit cleanly."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import birchlog
from birchlog import BirchlogError
from birchlog.cli.main import app
from birchlog.cli.notices import describe_notice
from birchlog.sources.embedding import image_tasks
from birchlog.sources.project_creation import create_project
from birchlog.sources.source import ReadOptions

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


@pytest.fixture
def features_file():
    np.save("features.npy", np.random.default_rng(0).normal(size=(30, 4)))
    return "features.npy"


@pytest.mark.parametrize("option", ["--method", "--strategy"])
def test_a_mistyped_name_is_refused_before_any_image_is_read(
    init_project, photo_directory, option, monkeypatch
):
    monkeypatch.setattr(image_tasks, "load_image", lambda *_: pytest.fail("An image was read."))
    with pytest.raises(BirchlogError, match="Choose from"):
        init_project(photo_directory, "p.birchlog", option, "9")


@pytest.mark.parametrize("strategy", ["3", "6"])
def test_a_strategy_alone_selects_the_paper_method(invoke_cli, features_file, strategy):
    invoke_cli("init", features_file, "plain")
    invoke_cli("init", features_file, "made", "--strategy", strategy)
    invoke_cli("fork", "plain", "forked", "--strategy", strategy)
    birchlog.create("created", np.load(features_file), method=None, strategy=int(strategy)).close()
    for path in ("made", "forked", "created"):
        with birchlog.open(path) as project:
            assert (project.setup.method, project.setup.strategy) == ("paper", strategy)


@pytest.mark.parametrize("command", [["status"], ["log"], ["export", "labels.csv"]])
def test_a_source_given_as_the_project_suggests_the_project(invoke_cli, features_file, command):
    invoke_cli("init", features_file, "elsewhere.birchlog")
    with pytest.raises(BirchlogError, match=r"Did you mean .*elsewhere\.birchlog\?"):
        invoke_cli(command[0], features_file, *command[1:])


def test_a_suggested_command_can_be_pasted(invoke_cli, init_project, photo_directory):
    hint = init_project(photo_directory.rename("Ann's photos"), "my project").stderr.splitlines()[
        -1
    ]
    assert "Confirmed 12 items" in invoke_cli(*shlex.split(hint.partition("birchlog ")[2])).stderr


@pytest.mark.parametrize("interrupted_stage", ["Embedding images", "Indexing"])
def test_an_interruption_explains_how_to_resume(
    photo_directory, weights_directory, interrupted_stage
):
    def interrupt(stage, done_count=0, total=None):
        if stage == interrupted_stage:
            raise KeyboardInterrupt

    notices, options = [], ReadOptions(weights=weights_directory, embedder="dinov2-fast")
    with pytest.raises(KeyboardInterrupt):
        create_project(
            photo_directory,
            Path("p.birchlog"),
            options,
            on_progress=interrupt,
            on_notice=notices.append,
        )
    assert "same command" in describe_notice(notices[-1])


def test_the_command_list_truncates_no_summary(invoke_cli):
    assert "..." not in invoke_cli("--help").stdout.partition("Commands:")[2]


CALLBACK_INTERRUPT_SCRIPT = """
import ctypes, signal, time
from birchlog.cli.main import app, main

@app.command()
def work():
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    time.sleep(20)

signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


def test_ctrl_c_inside_a_callback_of_the_compiler_still_stops_the_command():
    command = [sys.executable, "-c", CALLBACK_INTERRUPT_SCRIPT, "work"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (130, "")


def test_a_broken_pipe_exits_without_a_message(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "birchlog", "--version"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


@pytest.mark.parametrize("command", ["label", "init"])
def test_a_pattern_that_the_shell_expanded_gets_advice(command):
    result = CliRunner().invoke(app, [command, "0.tar", "1.tar", "2.tar"])
    assert result.exit_code == 2 and "pattern in quotes" in result.stderr


def test_the_help_imports_no_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "birchlog", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "birchlog.cli.main" in imports and "numpy" not in imports
