import contextlib

import pytest

from api.cloud import Cloud
from api.fake_node import FakeNode
from harness.daemons import Api, Blockd


@contextlib.contextmanager
def running(folder, node):
    with node, Api(folder, node.socket, arguments=["--log-level", "debug"]) as api:
        yield Cloud(api, node)


@pytest.fixture
def cloud(folder):
    """Both real daemons. The node has no RDMA listener."""
    with running(folder, Blockd(folder)) as started:
        yield started


@pytest.fixture
def rig(folder):
    """berth-api with a fake node, for attachments and faults."""
    with running(folder, FakeNode(folder)) as started:
        yield started
        started.node.clear_faults()
