"""Marks for the lab's tests that have several cases, such as one for each protocol."""

import pytest

from harness.service import NVME, RNBD

OVER_RDMA = pytest.mark.parametrize("protocol", [RNBD, NVME])
OVER_ALL = pytest.mark.parametrize("protocol", [RNBD, NVME, "nbd"])


def in_gate(value):
    """Puts only this case of a test into the gate."""
    return pytest.param(value, marks=pytest.mark.gate)
