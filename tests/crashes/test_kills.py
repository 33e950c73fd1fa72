"""Either daemon is killed at each step of each operation."""

import itertools
import os
import sys

import pytest

from crashes.operations import OPERATIONS, verify_whole_or_absent
from harness.daemons import program, wait_until
from harness.service import Service


@pytest.mark.parametrize("victim", ["api", "blockd"])
@pytest.mark.parametrize("kind", OPERATIONS)
def test_an_operation_is_whole_or_absent(folder, cleanup, make_pool, kind, victim):
    service = Service(folder, make_pool("xfs"), (), ["--nbd", f"unix:{folder}/nbd.sock"])
    daemon, counter = getattr(service, victim), folder / "counter"
    counter.write_bytes(bytes(4))
    daemon.environment |= {"LD_PRELOAD": str(program("../tests/libcrash.so")),
                           "CRASH_COUNTER": str(counter),
                           "ASAN_OPTIONS": "verify_asan_link_order=0"}
    cleanup.enter_context(service)
    file = cleanup.enter_context(counter.open("r+b", buffering=0))

    def swap_counter(steps):
        left = int.from_bytes(os.pread(file.fileno(), 4, 0), sys.byteorder, signed=True)
        os.pwrite(file.fileno(), steps.to_bytes(4, sys.byteorder), 0)
        return left

    for step in itertools.count(1):
        operation = kind(service, step)
        swap_counter(step)
        has_succeeded = operation.attempt()
        left = swap_counter(0)
        if left > 0 and has_succeeded:
            break
        wait_until(lambda: daemon.process.poll() is not None, "the kill")
        daemon.kill()
        daemon.start()
        verify_whole_or_absent(operation, has_succeeded)
    assert step > 4
