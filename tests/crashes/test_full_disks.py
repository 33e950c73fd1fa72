"""Each operation runs out of space at each step, on each of the three disks."""

import contextlib
import itertools
import os
import sqlite3

import pytest

from crashes.operations import OPERATIONS, verify_whole_or_absent
from harness import kernel, soak
from harness.service import Service

PAGE = 4096


@contextlib.contextmanager
def filled(directory, pages_left):
    filler = directory / "filler"
    with filler.open("wb") as file:
        size, step = 0, 1 << 30
        while step >= PAGE:
            try:
                os.posix_fallocate(file.fileno(), size, step)
                size += step
            except OSError:
                step //= 2
        file.truncate(size - pages_left * PAGE)
    try:
        yield
    finally:
        filler.unlink()


@pytest.mark.invariant(8)
@pytest.mark.parametrize("disk", ["api", "blockd"])
@pytest.mark.parametrize("kind", OPERATIONS)
def test_a_full_state_directory(folder, cleanup, make_pool, kind, disk):
    state = cleanup.enter_context(
        kernel.mounted("none", folder / disk, "-t", "tmpfs", "-o", "size=16M,mode=700"))
    service = cleanup.enter_context(
        Service(folder, make_pool("xfs"), (), ["--nbd", f"unix:{folder}/nbd.sock"]))
    # A commit takes more pages than this, so each runs out at least once.
    stride = max({"api": 12, "blockd": 3}[disk] // soak.FACTOR, 1)
    for pages in itertools.count(0, stride):
        operation = kind(service, pages)
        # Or the commits would fit into the log's old pages.
        with contextlib.closing(sqlite3.connect(next(state.glob("*.db")), 60)) as db:
            assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
        with filled(state, pages):
            has_succeeded = operation.attempt()
        verify_whole_or_absent(operation, has_succeeded)
        if has_succeeded:
            break
    assert pages > 0


def test_a_full_pool(folder, cleanup, make_pool):
    root = make_pool("xfs")
    service = cleanup.enter_context(
        Service(folder, root / "pool", (), ["--nbd", f"unix:{folder}/nbd.sock"]))
    succeeded = []
    for number, kind in enumerate(OPERATIONS):
        operation = kind(service, number)
        with filled(root, 0):
            has_succeeded = operation.attempt()
        verify_whole_or_absent(operation, has_succeeded)
        succeeded += [kind.__name__] * has_succeeded
    assert set(succeeded) - {"RollBack"} == {"Attach", "Detach", "Delete"}
