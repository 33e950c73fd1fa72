"""Real orchestrators, from the folder $BERTH_ORCHESTRATORS."""

import contextlib
import os
import pathlib
import subprocess

import pytest

from harness.daemons import PATIENCE_SECONDS


@pytest.fixture
def tools():
    if not os.environ.get("BERTH_ORCHESTRATORS"):
        pytest.skip("use tests/run orchestrators")
    return pathlib.Path(os.environ["BERTH_ORCHESTRATORS"])


@pytest.fixture
def cleanup(folder):
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(tools, folder, cleanup):
    """Starts one of their programs, whose log is shown if the test fails."""
    def stop(process, log):
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(PATIENCE_SECONDS)
        process.kill()
        process.wait()
        print(log.read_text()[-20000:])

    def start(name, *arguments):
        log = folder / f"{name}.log"
        with log.open("w") as file:
            process = subprocess.Popen([tools / name, *map(str, arguments)], cwd=folder,
                                       stdout=file, stderr=file)
        cleanup.callback(stop, process, log)
    return start
