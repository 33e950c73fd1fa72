"""Marks for the tests that are shared between the protocols."""

import pytest

from harness.service import NVME, RNBD

OVER_RDMA = pytest.mark.parametrize("protocol", [RNBD, NVME])
OVER_ALL = pytest.mark.parametrize("protocol", [RNBD, NVME, "nbd"])
