"""What the API makes of a node's listeners and credentials for NVMe over TCP."""

import base64
import zlib

import pytest

from api.cloud import MIB, VOLUMES, Cloud, attachments_of
from api.fake_node import NVME_LISTENER, TCP_CREDENTIAL, TCP_LISTENER, NvmeNode
from harness.daemons import Api

TCP = "nvme-tcp"
ORDER = {"host": "one", "protocol": TCP}


@pytest.fixture
def rig(folder):
    with NvmeNode(folder) as node, Api(folder, node.socket) as api:
        node.nvme, node.nvme_tcp = [NVME_LISTENER], [TCP_LISTENER]
        started = Cloud(api, node)
        started.add_volume()
        yield started


def interchange_format(key):
    encoded = base64.b64encode(key + zlib.crc32(key).to_bytes(4, "little")).decode()
    return f"NVMeTLSkey-1:01:{encoded}:"


def test_a_node_without_the_listener_says_what_it_serves(rig):
    rig.node.nvme_tcp = []
    detail = rig.operator.refused(409, "no_nvme_listener", "POST", attachments_of("disk"), ORDER)
    assert "--nvme-tcp" in detail and "does serve the protocol 'nvme-rdma'" in detail


def test_only_a_path_that_requires_tls_has_its_arguments(rig):
    rig.node.nvme_tcp = [TCP_LISTENER | {"up": False},
                         TCP_LISTENER | {"address": "2001:db8::1", "tls": "required"}]
    nvme = rig.attach(protocol=TCP)["nvme"]
    common = ["--trsvcid=4420", "--reconnect-delay=1", "--nqn=nqn.s", "--hostnqn=nqn.h",
              "--dhchap-secret=h", "--dhchap-ctrl-secret=c", "--disable-sqflow"]
    assert [(path["tls"], path["connect_args"]) for path in nvme["paths"]] == [
        ("required", ["--transport=tcp", "--traddr=2001:db8::1", *common, "--tls",
                      f"--tls-key-identity={nvme['tls_identity']}",
                      f"--tls-key={interchange_format(bytes.fromhex(nvme['tls_psk']))}"]),
        ("optional", ["--transport=tcp", "--traddr=192.0.2.1", *common])]
    [node] = rig.operator.items("/v1/nodes")
    assert node["nvme_tcp"] == rig.node.nvme_tcp
    shown = [line.split() for line in rig.berthctl("node", "show", node["id"]).stdout.splitlines()]
    assert ["NVME-TCP", "192.0.2.1,2001:db8::1"] in shown
    assert ["TCP-TLS", "optional,required"] in shown


def test_each_transport_has_its_own_session(rig):
    rig.add_volume("second")
    tcp, rdma = rig.attach(protocol=TCP), rig.attach("second", protocol="nvme-rdma")
    assert rig.node.nvme_sessions == {
        tcp["session_id"]: {"nvme_host": tcp["host_id"], "nvme_transport": "tcp"},
        rdma["session_id"]: {"nvme_host": tcp["host_id"]}}


def test_a_malformed_credential_fails_the_attach_and_stays_out_of_the_log(rig):
    good = TCP_CREDENTIAL["secrets"]
    for secrets in [None, good | {"tls_key": "two words"}, good | {"tls_psk": "6b"},
                    good | {"tls_identity": "two\nlines"}, good | {"tls_identity": "x" * 513},
                    good | {"controller_secret": None}]:
        rig.node.nvme_credential = TCP_CREDENTIAL | {"secrets": secrets}
        rig.operator.refused(503, "node_failed", "POST", attachments_of("disk"), ORDER)
    rig.settle()
    assert not rig.node.sessions and good["tls_psk"] not in rig.api.log()


def test_the_warning_of_a_long_wait_goes_by_the_paths_of_the_attachments_transport(rig):
    def codes(rate):
        reply = rig.operator.expect(200, "PATCH", f"{VOLUMES}/disk",
                                    {"qos": {"bytes_per_second": {"limit": rate}}})
        return [each["code"] for each in reply.get("warnings", []) if "so low" in each["detail"]]

    # Two paths with four commands of 128 KiB each, in 15 s.
    least = -(-MIB // 15)
    rig.node.nvme_tcp = [TCP_LISTENER, TCP_LISTENER | {"address": "192.0.2.2"}]
    rig.attach(protocol="nvme-rdma", mode="ro", host="two")
    assert codes(least - 1) == []
    rig.attach(protocol=TCP)
    assert (codes(least), codes(least - 1)) == ([], ["nvme_wait"])
