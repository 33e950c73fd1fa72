"""Each operation runs out of space at each step, on each of the three disks."""

import itertools

import pytest

from crashes.operations import OPERATIONS, verify_whole_or_absent
from harness import soak
from harness.disk_pools import CHOSEN_KIND
from harness.disks import filled
from harness.faults import Exhauster
from harness.service import Service


@pytest.mark.invariant(8)
@pytest.mark.parametrize("daemon", ["api", "blockd"])
@pytest.mark.parametrize("kind", OPERATIONS)
def test_a_database_that_has_used_up_its_reserve(folder, cleanup, make_pool, kind, daemon):
    service = Service(folder, make_pool(CHOSEN_KIND or "xfs"), (),
                      ["--nbd", f"unix:{folder}/nbd.sock"])
    exhauster = Exhauster(getattr(service, daemon))
    cleanup.enter_context(service)
    # A commit takes more pages than this, so each runs out at least once.
    stride = max({"api": 12, "blockd": 3}[daemon] // soak.FACTOR, 1)
    for pages in itertools.count(0, stride):
        operation = kind(service, pages)
        exhauster.swap(2 * pages)
        has_succeeded = operation.attempt()
        operation.client.get(operation.volume.route.rpartition("/")[0])
        exhauster.swap(Exhauster.NEVER)
        verify_whole_or_absent(operation, has_succeeded)
        if has_succeeded:
            break
    assert pages > 0


@pytest.mark.own_pools
def test_a_full_pool(folder, cleanup, make_pool):
    root = make_pool("xfs")
    service = cleanup.enter_context(
        Service(folder, root / "pool", (), ["--nbd", f"unix:{folder}/nbd.sock"]))
    succeeded = []
    for number, kind in enumerate(OPERATIONS):
        operation = kind(service, number)
        with filled(root):
            has_succeeded = operation.attempt()
        verify_whole_or_absent(operation, has_succeeded)
        succeeded += [kind.__name__] * has_succeeded
    assert set(succeeded) - {"RollBack"} == {"Attach", "Detach", "Delete"}
