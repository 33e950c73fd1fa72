"""Fixtures for all suites."""

import pathlib
import tempfile

import pytest

pytest.register_assert_rewrite("harness", "api")


@pytest.fixture
def folder():
    """A scratch folder. Unlike tmp_path, it is short enough to hold Unix sockets."""
    with tempfile.TemporaryDirectory(prefix="berth-") as name:
        yield pathlib.Path(name)
