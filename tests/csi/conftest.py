"""The controller, against the real servers. The node's side is in tests/lab/."""

import pytest

from harness import csi
from harness.daemons import free_port
from harness.service import MIB, Service


@pytest.fixture
def service(folder):
    (folder / "slow").mkdir()
    arguments = ["--nbd", f"unix:{folder}/nbd.sock", "--pool", f"slow={folder}/slow",
                 "--nvme-tcp", f"127.0.0.1:{free_port()}"]
    with Service(folder, folder / "pool", (), arguments) as running:
        yield running


@pytest.fixture
def plugin(service):
    with csi.controller(service) as running:
        yield running
    assert "berth_" not in running.log() and "nbd-1-" not in running.log()


@pytest.fixture
def order():
    """The fields of a create. The default protocol would need RDMA."""
    def make(name="disk", size=MIB, **fields):
        return {"name": name, "capacity_range": {"required_bytes": size},
                "volume_capabilities": [csi.block()], **fields,
                "parameters": {"protocol": "nbd", **fields.get("parameters", {})}}
    return make


@pytest.fixture
def create(plugin, order):
    """Returns the volume's handle."""
    return lambda *arguments, **fields: plugin.CreateVolume(
        **order(*arguments, **fields)).volume.volume_id


@pytest.fixture
def stored(service):
    """What the API has under a handle."""
    def get(handle):
        tenant, item = handle.split("/")
        kind = "volumes" if item.startswith("vol") else "snapshots"
        return service.operator.get(f"/v1/tenants/{tenant}/{kind}/{item}")
    return get
