"""Marks for the lab's tests that have several cases, such as one for each protocol."""

import pytest

from harness.service import NVME, NVME_TCP, RNBD, TCP_DIGESTS, TCP_TLS

TCP_WAYS = [NVME_TCP, TCP_DIGESTS, TCP_TLS]

OVER_TCP = pytest.mark.parametrize("protocol", TCP_WAYS)
OVER_RDMA = pytest.mark.parametrize("protocol", [RNBD, NVME])
OVER_ALL = pytest.mark.parametrize("protocol", [RNBD, NVME, NVME_TCP, "nbd"])

# The default, a disk pool in a sparse file; a disk pool on a loop device; and a pool of files.
DISK, DEVICE, FILES = "sparse", "loop512", "files"


def in_gate(*values):
    """Puts only this case of a test into the gate."""
    return pytest.param(*values, marks=pytest.mark.gate)


def over_every_fabric(*gated):
    """Both of RDMA's protocols, and each way over TCP. The cases in `gated` are in the gate."""
    return pytest.mark.parametrize("protocol", [
        in_gate(each) if any(each is chosen for chosen in gated) else each
        for each in (RNBD, NVME, *TCP_WAYS)])


def on_pools(*kinds):
    return pytest.mark.parametrize("pool_kind", kinds)


ON_FILES, ON_BOTH_TYPES = on_pools(FILES), on_pools(DISK, FILES)
