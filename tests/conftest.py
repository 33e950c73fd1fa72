"""Fixtures for all suites."""

import os
import pathlib
import tempfile

import nbd
import pytest

# pytest 8 would put the folder tests/nbd in the place of libnbd's module, unless that is a package.
nbd.__path__ = []
pytest.register_assert_rewrite("harness", "api")


@pytest.fixture
def folder():
    """A scratch folder. Unlike tmp_path, it is short enough to hold Unix sockets."""
    with tempfile.TemporaryDirectory(prefix="berth-") as name:
        yield pathlib.Path(name)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("BERTH_NO_SKIPS"):
        report.outcome = "failed"
