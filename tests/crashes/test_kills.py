"""Either daemon is killed at each step of each operation."""

import itertools

import pytest

from crashes.operations import OPERATIONS, verify_whole_or_absent
from harness.daemons import wait_until
from harness.disk_pools import CHOSEN_KIND
from harness.faults import Crasher
from harness.service import Service


@pytest.mark.invariant(8)
@pytest.mark.parametrize("victim", ["api", "blockd"])
@pytest.mark.parametrize("kind", OPERATIONS)
def test_an_operation_is_whole_or_absent(folder, cleanup, make_pool, kind, victim):
    service = Service(folder, make_pool(CHOSEN_KIND or "xfs"), (),
                      ["--nbd", f"unix:{folder}/nbd.sock"])
    daemon = getattr(service, victim)
    crasher = Crasher(daemon)
    cleanup.enter_context(service)
    for step in itertools.count(1):
        operation = kind(service, step)
        crasher.swap(step)
        has_succeeded = operation.attempt()
        left = crasher.swap(0)
        if left > 0 and has_succeeded:
            break
        wait_until(lambda: daemon.process.poll() is not None, "the kill")
        daemon.kill()
        daemon.start()
        verify_whole_or_absent(operation, has_succeeded)
    assert step > 4
