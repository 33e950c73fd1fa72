"""The abilities that hosts report, and the protocol that `auto` chooses by them."""

import pytest

from api.cloud import TENANT, Cloud, attachments_of, path_of
from api.fake_node import NVME_LISTENER, TCP_LISTENER, NvmeNode
from harness.daemons import Api

HOST = "/v1/hosts/one"
ALL = ["rnbd", "nvme-rdma", "nvme-tcp", "nbd"]
AUTO = {"host": "one", "protocol": "auto"}
TLS_LISTENER = TCP_LISTENER | {"address": "192.0.2.2", "tls": "required"}
LOOPBACK_LISTENER = TCP_LISTENER | {"address": "127.0.0.1"}


@pytest.fixture
def cloud(folder):
    with NvmeNode(folder) as node, Api(folder, node.socket) as api:
        node.nvme, node.nvme_tcp = [NVME_LISTENER], [TCP_LISTENER]
        started = Cloud(api, node)
        started.add_volume()
        started.operator.create("/v1/hosts", name="one")
        started.operator.expect(204, "PUT", f"{HOST}/tenants/acme")
        started.host = started.client_for(HOST)
        yield started


def report(cloud, protocols, **flags):
    cloud.host.expect(204, "PUT", f"{HOST}/abilities",
                      {"protocols": protocols, "nvme_authentication": True} | flags)


def move_host_away(cloud):
    """As if its report had come from another machine."""
    cloud.sql("UPDATE hosts SET reported_from = '198.51.100.7'")


def choice(cloud, **fields):
    attachment = cloud.admin.create(attachments_of("disk"), **AUTO, **fields)
    cloud.admin.delete(path_of(attachment))
    return attachment["protocol"]


def refusal(cloud):
    return cloud.admin.refused(409, "no_common_protocol", "POST", attachments_of("disk"), AUTO)


def test_a_report_is_shown_and_is_audited_only_when_it_changes(cloud):
    def audited():
        return [event["body"]["protocols"] for event in cloud.operator.items("/v1/audit")
                if event["action"].endswith("/abilities")]

    before = cloud.operator.request("GET", HOST)
    assert before.body["abilities"] is None
    report(cloud, ["nbd", "smoke-signals", "nvme-tcp", "nbd"])
    report(cloud, ["nvme-tcp", "nbd"], nvme_tls=False)
    assert audited() == [["nbd", "smoke-signals", "nvme-tcp", "nbd"]]

    cloud.api.restart()
    after = cloud.operator.request("GET", HOST)
    assert after.headers["ETag"] == before.headers["ETag"]
    assert after.body["abilities"] == cloud.admin.items(f"{TENANT}/hosts")[0]["abilities"] == {
        "protocols": ["nvme-tcp", "nbd"], "nvme_authentication": True, "nvme_tls": False,
        "fused_reads": False, "avoids_local_nvme_tcp": False}
    assert cloud.berthctl("host", "list").stdout.split()[-4:] == ["nvme-tcp,nbd", "yes", "no", "no"]
    report(cloud, [])
    assert audited()[1:] == [[]]


def test_only_the_host_and_the_operator_report_and_only_well_formed_abilities(cloud):
    route, body = f"{HOST}/abilities", {"protocols": ["nbd"]}
    cloud.operator.create("/v1/hosts", name="two")
    cloud.admin.refused(403, "forbidden", "PUT", route, body)
    cloud.client_for("/v1/hosts/two").refused(404, "not_found", "PUT", route, body)
    for field, value in [("protocols", None), ("protocols", "nbd"), ("protocols", ["nbd", 7]),
                         ("protocols", ["nbd"] * 33), ("nvme_tls", "yes"), ("colour", "red")]:
        assert field in cloud.host.refused(
            400, "invalid_request", "PUT", route, body | {field: value})
    assert cloud.operator.get(HOST)["abilities"] is None
    cloud.operator.expect(204, "PUT", route, body)


def test_auto_needs_a_host_that_the_tenant_may_use_and_that_has_reported(cloud):
    route = attachments_of("disk")
    assert "'host'" in cloud.admin.refused(400, "invalid_request", "POST", route,
                                           {"protocol": "auto"})
    assert "berth-agent" in cloud.admin.refused(409, "abilities_unknown", "POST", route, AUTO)
    cloud.admin.refused(404, "not_found", "POST", route, AUTO | {"host": "new"})
    cloud.operator.refused(409, "abilities_unknown", "POST", route, AUTO | {"host": "new"})
    assert cloud.sql("SELECT name FROM hosts") == [("one",)]

    report(cloud, ALL)
    cloud.operator.delete(f"{HOST}/tenants/acme")
    cloud.admin.refused(404, "not_found", "POST", route, AUTO)


def test_the_best_protocol_that_both_have_is_chosen(cloud):
    for index, protocol in enumerate(ALL):
        report(cloud, ALL[index:][::-1])
        assert choice(cloud) == choice(cloud, fused_reads=True) == protocol

    report(cloud, ALL)
    for listeners, protocol in zip(("rdma", "nvme", "nvme_tcp"), ALL[1:]):
        [listener] = getattr(cloud.node, listeners)
        setattr(cloud.node, listeners, [listener | {"up": False}])
        assert choice(cloud) == protocol
    cloud.node.nbd = []
    detail = refusal(cloud)
    assert "nvme-tcp: the node's listeners are down." in detail
    assert "nbd: the node has no listener." in detail


@pytest.mark.parametrize("protocol", ["nvme-tcp", "nbd"])
def test_a_repeat_gives_the_attachment_whatever_has_been_reported_since(cloud, protocol):
    report(cloud, [protocol])
    order = AUTO | {"dedicated": False}
    attachment = cloud.admin.create(attachments_of("disk"), **order)
    assert attachment["dedicated"] == (protocol == "nbd")
    for protocols in (ALL, []):
        report(cloud, protocols)
        assert cloud.admin.expect(200, "POST", attachments_of("disk"), order) == attachment
    cloud.admin.refused(409, "attachment_differs", "POST", attachments_of("disk"),
                        AUTO | {"mode": "ro"})


def test_a_node_that_needs_fused_reads_serves_other_hosts_with_nvme(cloud):
    cloud.node.rdma[0]["needs_fused_reads"] = True
    report(cloud, ALL)
    assert choice(cloud) == "nvme-rdma"
    report(cloud, ALL, fused_reads=True)
    assert choice(cloud) == "rnbd"


def test_a_host_without_tls_needs_a_listener_that_is_up_and_does_not_require_it(cloud):
    report(cloud, ["nvme-tcp"])
    cloud.node.nvme_tcp = [TLS_LISTENER, TCP_LISTENER]
    assert choice(cloud) == "nvme-tcp"
    cloud.node.nvme_tcp = [TLS_LISTENER, TCP_LISTENER | {"up": False}]
    assert all(part in refusal(cloud)
               for part in ("tlshd", ",tls=optional", "rnbd: the host cannot use it."))
    report(cloud, ["nvme-tcp"], nvme_tls=True)
    assert choice(cloud) == "nvme-tcp"


def test_a_host_that_cannot_authenticate_gets_nvme_only_for_a_tenant_admitted_by_address(cloud):
    report(cloud, ["nvme-rdma", "nvme-tcp"], nvme_authentication=False)
    detail = refusal(cloud)
    assert detail.count("--nvme-address") == 2

    cloud.add_tenant("rival")
    cloud.add_volume(tenant="rival")
    cloud.operator.expect(204, "PUT", f"{HOST}/tenants/rival",
                          {"nvme_access": {"addresses": ["192.0.2.7"]}})
    assert cloud.attach(tenant="rival", protocol="auto")["protocol"] == "nvme-rdma"
    assert refusal(cloud) == detail


def test_local_listeners_count_only_for_the_nodes_own_machine(cloud):
    cloud.node.nvme_tcp = [LOOPBACK_LISTENER]
    for listener in (cloud.node.nbd[0], {"path": "/run/nbd.sock", "tls": "optional"}):
        cloud.node.nbd = [listener]
        for protocol in ("nvme-tcp", "nbd"):
            report(cloud, [protocol])
            assert choice(cloud) == protocol
            move_host_away(cloud)
            assert f"{protocol}: the node serves it only to its own machine." in refusal(cloud)


def test_a_kernel_that_tcp_to_itself_would_crash_gets_it_only_from_other_machines(cloud):
    report(cloud, ["nvme-tcp"], avoids_local_nvme_tcp=True)
    assert "nvme-tcp: the kernel is too old to use it within one machine" in refusal(cloud)
    report(cloud, ["nvme-tcp", "nbd"], avoids_local_nvme_tcp=True)
    assert choice(cloud) == "nbd"
    move_host_away(cloud)
    assert choice(cloud) == "nvme-tcp"


def test_the_longest_refusal_is_whole(cloud):
    cloud.node.rdma[0]["needs_fused_reads"] = True
    cloud.node.nbd = [{"host": "storage.example", "port": 10809, "tls": "required"}]
    report(cloud, ALL, nvme_authentication=False, nvme_tls=True)
    assert refusal(cloud).endswith("nbd: the node requires TLS, which the kernel's client lacks.")
