"""NVMe attachments on a real node, behind a relay that claims the listeners which it lacks here."""

import pytest

from api.cloud import MIB, SESSIONS, TENANT, VOLUMES, Cloud, attachments_of, path_of
from api.fake_node import NVME_LISTENER, FakeNode, Relay
from harness.backups import adopt, back_up, restore_catalog
from harness.daemons import Api, Blockd
from harness.nvme_probe import key_of

NVME = "nvme-rdma"
ALLOWANCE = "/v1/hosts/one/tenants/acme"
OPEN = {"host_nqn": "nqn.2014-08.org.example:one", "addresses": ["192.0.2.7", "2001:db8::7"]}


@pytest.fixture
def cloud(folder):
    with Blockd(folder) as node, Relay(folder, node) as relay, Api(folder, relay.socket) as api:
        relay.nvme = [NVME_LISTENER | {"address": address, "up": is_up}
                      for address, is_up in (("192.0.2.1", False), ("2001:db8::1", True))]
        started = Cloud(api, node)
        started.add_volume()
        yield started


def test_a_node_without_the_listener_says_so(folder):
    with FakeNode(folder) as node, Api(folder, node.socket) as api:
        cloud = Cloud(api, node)
        cloud.add_volume()
        assert "--nvme-rdma" in cloud.operator.refused(
            409, "no_nvme_listener", "POST", attachments_of("disk"),
            {"host": "a", "protocol": NVME})


def test_the_arguments_name_a_path_that_is_up_and_both_secrets(cloud):
    attachment = cloud.attach(protocol=NVME)
    nvme = attachment["nvme"]
    assert nvme["connect_args"] == [
        "--transport=rdma", "--traddr=2001:db8::1", "--trsvcid=4420", "--reconnect-delay=1",
        f"--nqn={nvme['subsystem_nqn']}", f"--hostnqn={nvme['host_nqn']}",
        f"--hostid={nvme['host_id']}", f"--dhchap-secret={nvme['host_secret']}",
        f"--dhchap-ctrl-secret={nvme['controller_secret']}"]
    assert key_of(nvme["host_secret"]) != key_of(nvme["controller_secret"])
    printed = cloud.berthctl("volume", "attach", "disk", "--host", "one", "--protocol", NVME)
    assert printed.stdout.splitlines() == [" ".join(path["connect_args"]) for path in nvme["paths"]]

    cloud.node.restart()
    cloud.api.restart()
    assert cloud.admin.get(path_of(attachment)) == attachment
    assert "nvme" not in cloud.client_for(TENANT, role="reader").get(path_of(attachment))
    written = cloud.api.log() + cloud.node.log() + str(cloud.operator.items("/v1/audit"))
    assert not [key for key in ("host_secret", "subsystem_nqn", "host_nqn") if nvme[key] in written]


def test_a_session_is_one_subsystem_and_each_tenant_has_its_own_name_for_a_host(cloud):
    cloud.add_tenant("other")
    for name, tenant in (("second", "acme"), ("alone", "acme"), ("disk", "other")):
        cloud.add_volume(name, tenant=tenant)
    first, second, alone, others = all_four = [
        cloud.attach(protocol=NVME, **fields)["nvme"] for fields in (
            {}, {"volume": "second"}, {"volume": "alone", "dedicated": True}, {"tenant": "other"})]
    assert first["connect_args"] == second["connect_args"]
    assert first["host_nqn"] == alone["host_nqn"] != others["host_nqn"]
    for key, count in (("subsystem_nqn", 3), ("host_secret", 3), ("namespace_uuid", 4)):
        assert len({each[key] for each in all_four}) == count


def test_a_rotation_is_safe_to_repeat_and_shows_in_the_hosts_list(cloud):
    attachment = cloud.attach(protocol=NVME)
    route = f"{SESSIONS}/{attachment['session_id']}/credentials"
    second = cloud.admin.expect(200, "POST", route, {"replaces": 1})
    assert second == cloud.admin.expect(200, "POST", route, {"replaces": 1})
    assert {key for key in second if second[key] != attachment["nvme"][key]} == {
        "generation", "host_secret", "controller_secret"}
    cloud.admin.refused(409, "unknown_generation", "POST", route, {"replaces": 3})

    rotation = cloud.berthctl("session", "rotate", attachment["session_id"])
    assert rotation.stdout.split() == ["GENERATION", "3"]
    [listed] = cloud.operator.items("/v1/hosts/one/attachments")
    assert listed["secret_generation"] == 3
    assert cloud.admin.get(path_of(attachment))["nvme"]["generation"] == 3


def test_only_the_operator_lets_a_host_in_without_a_secret_and_only_between_sessions(cloud):
    def access():
        [host] = cloud.admin.items(f"{TENANT}/hosts")
        return host["nvme_access"]

    attachment = cloud.attach(protocol=NVME)
    cloud.admin.refused(403, "forbidden", "PUT", ALLOWANCE, {"nvme_access": OPEN})
    cloud.operator.refused(409, "in_use", "PUT", ALLOWANCE, {"nvme_access": OPEN})
    assert access() is None
    cloud.admin.delete(path_of(attachment))
    assert cloud.berthctl("host", "allow", "one", "--nvme-host-nqn", OPEN["host_nqn"],
                          *(f"--nvme-address={each}" for each in OPEN["addresses"])).returncode == 0

    attachment = cloud.attach(protocol=NVME)
    assert attachment["nvme"]["connect_args"][-1] == f"--hostnqn={OPEN['host_nqn']}"
    cloud.admin.refused(409, "no_secrets", "POST",
                        f"{SESSIONS}/{attachment['session_id']}/credentials", {"replaces": 1})
    for body in (None, {}, {"nvme_access": OPEN}):
        cloud.operator.expect(204, "PUT", ALLOWANCE, body)
    cloud.node.restart()
    assert access() == OPEN and cloud.admin.get(path_of(attachment)) == attachment
    cloud.admin.delete(path_of(attachment))
    assert cloud.berthctl("host", "allow", "one", "--nvme-address", "none").returncode == 0
    assert "host_secret" in cloud.attach(protocol=NVME)["nvme"]


def test_a_restored_catalog_adopts_the_terms_of_each_session(cloud):
    def allow(host, access):
        cloud.operator.request("POST", "/v1/hosts", {"name": host})
        cloud.operator.expect(204, "PUT", f"/v1/hosts/{host}/tenants/acme", {"nvme_access": access})

    allow("two", OPEN)
    cloud.folder = cloud.api.state_dir.parent
    file = back_up(cloud)
    allow("one", OPEN)
    allow("two", None)
    attachments = [cloud.attach(host=host, mode="ro", protocol=NVME) for host in ("one", "two")]
    restore_catalog(cloud, file)
    adopt(cloud)
    assert {host["name"]: host["nvme_access"] for host in cloud.admin.items(f"{TENANT}/hosts")} == {
        "one": OPEN, "two": None}
    for attachment in attachments:
        assert cloud.admin.get(path_of(attachment))["nvme"] == attachment["nvme"]
    cloud.operator.expect(204, "PUT", ALLOWANCE, {"nvme_access": OPEN})


def test_access_that_is_malformed_is_refused_by_its_field(cloud):
    cloud.operator.create("/v1/hosts", name="one")
    for field, values in {
        "addresses": (None, [], "192.0.2.1", ["0.0.0.0"], ["::"], ["192.0.2.0/24"], ["192.0.2.1:1"],
                      [7], ["192.0.2.1"] * 9),
        "host_nqn": ("", "web1", "nqn.a,hostid=b", "nqn.é", "nqn." + "x" * 220),
    }.items():
        for value in values:
            assert field in cloud.operator.refused(
                400, "invalid_request", "PUT", ALLOWANCE, {"nvme_access": OPEN | {field: value}})
    assert cloud.admin.items(f"{TENANT}/hosts") == []


def test_limits_that_queues_cannot_meet_draw_a_warning(cloud):
    def warning(reply):
        return " ".join(each["detail"] for each in reply.get("warnings", [])
                        if each["code"] == "nvme_wait")

    def limit(route, rate):
        qos = {"bytes_per_second": {"limit": rate}} if rate else None
        return warning(cloud.operator.expect(200, "PATCH", route, {"qos": qos}))

    # Two paths with four commands of 128 KiB each, in 15 s.
    least = -(-MIB // 15)
    assert limit(f"{VOLUMES}/disk", least) == warning(cloud.attach(protocol=NVME)) == ""
    assert "map them again" in warning(
        cloud.attach(host="two", mode="ro", protocol=NVME, dedicated=False))
    assert "so low" in limit(f"{VOLUMES}/disk", least - 1)
    assert "so low" in warning(cloud.operator.expect(
        200, "POST", attachments_of("disk"), {"host": "one", "protocol": NVME}))
    assert limit(f"{VOLUMES}/disk", None) == ""
    cloud.operator.create("/v1/qos-policies", name="slow")
    cloud.operator.expect(200, "PATCH", TENANT, {"qos_policy": "slow"})
    for route in (TENANT, "/v1/qos-policies/slow"):
        assert "map them again" in limit(route, 256 * least - 256)
        assert limit(route, 256 * least) == limit(route, None) == ""
