"""Devices of the device mapper, for the lab's tests and benchmarks."""

import contextlib

from harness import kernel


@contextlib.contextmanager
def dm_device(name, table):
    """Yields its node."""
    kernel.run("dmsetup", "create", "--noudevsync", name, "--table", table)
    try:
        yield kernel.dm_node(name)
    finally:
        kernel.run("dmsetup", "remove", "--noudevsync", name)
