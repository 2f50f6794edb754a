"""Run functions in forked processes, so that the parent can detect a crash or a hang."""

import multiprocessing
import os
import signal

TIMEOUT_SECONDS = 120
FORK_CONTEXT = multiprocessing.get_context("fork")


def run_processes(*functions):
    """Run each function in its own process, all at once, and return the exit codes."""
    children = [FORK_CONTEXT.Process(target=function) for function in functions]
    for child in children:
        child.start()
    try:
        for child in children:
            child.join(TIMEOUT_SECONDS)
            assert child.exitcode is not None, f"A child process ran over {TIMEOUT_SECONDS} s."
    finally:
        for child in children:
            if child.exitcode is None:
                os.kill(child.pid, signal.SIGKILL)
    return [child.exitcode for child in children]


def call_in_child_process(function):
    """Return the result of `function` in a child process, which must exit with code 0."""
    receiver, sender = FORK_CONTEXT.Pipe(duplex=False)
    (exit_code,) = run_processes(lambda: sender.send(function()))
    assert exit_code == 0, f"The child process exited with code {exit_code}."
    return receiver.recv()
