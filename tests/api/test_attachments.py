"""Attachments, sessions and credentials."""

import collections

import pytest

from api.cloud import SESSIONS, TENANT, VOLUMES, attachments_of, path_of
from harness.threads import at_once

ATTACHMENTS = attachments_of("disk")


@pytest.fixture(autouse=True)
def disk(rig):
    return rig.add_volume()


def test_an_attachment_says_how_to_map_it(rig, disk):
    rig.node.rdma.append({"address": "ip:2001:db8::1", "port": 4321, "keys": "plain"})
    attachment = rig.attach()
    session = attachment["session_id"]
    name = rig.node.credentials[session]["name"]
    assert attachment["rnbd"] == {
        "session_name": name, "device_path": attachment["id"],
        "map_device": f"sessname={name} dest_port=1234 path=ip:192.0.2.1 dest_port=4321 "
                      f"path=ip:2001:db8::1 device_path={attachment['id']} access_mode=rw"}
    assert attachment["credential"] == {
        "generation": 1, "spent": False, "expires_at": "2027-01-15T08:00:00Z"}
    assert rig.node.sessions == {session: {"tenant": disk["tenant_id"]}}
    assert rig.node.attachments == {
        attachment["id"]: {"session": session, "volume": disk["id"], "mode": "rw", "device_id": 1}}

    assert rig.admin.get(path_of(attachment)) == attachment
    assert attachment.pop("fused_reads") is False
    del attachment["rnbd"], attachment["credential"]
    assert rig.admin.items(ATTACHMENTS) == [attachment]


@pytest.mark.parametrize("paths, given, needs_fused_reads", [
    ([{"needs_fused_reads": True}, {}], [2], None),
    ([{"needs_fused_reads": True}, {"up": False}], [1], True),
    ([{"needs_fused_reads": True}] * 2, [1, 2], True),
    ([{"needs_fused_reads": True, "up": False}, {"up": False}], [2], None)])
def test_a_path_that_needs_fused_reads_is_given_only_for_want_of_a_better(
        rig, paths, given, needs_fused_reads):
    rig.node.rdma[:] = [{"address": f"ip:192.0.2.{number}", "port": 1234, "keys": "plain"} | path
                        for number, path in enumerate(paths, 1)]
    rnbd = rig.attach()["rnbd"]
    assert [word for word in rnbd["map_device"].split() if word.startswith("path=")] == [
        f"path=ip:192.0.2.{number}" for number in given]
    assert rnbd.get("needs_fused_reads") is needs_fused_reads


def test_a_repeat_gives_the_same_attachment_and_says_whether_it_is_spent(rig):
    attachment = rig.attach()
    rig.node.credentials[attachment["session_id"]]["spent"] = True
    attachment["credential"]["spent"] = True
    rig.api.restart()
    body = {"host": "one", "protocol": "rnbd", "mode": "rw", "fused_reads": False}
    assert rig.admin.expect(200, "POST", ATTACHMENTS, body) == attachment
    for other in ({"mode": "ro"}, {"dedicated": True}):
        rig.admin.refused(409, "attachment_differs", "POST", ATTACHMENTS, body | other)


def test_the_operators_attach_registers_and_allows_only_if_it_succeeds(rig):
    rig.attach()
    rig.operator.create("/v1/hosts", name="known")
    for host in ("known", "new"):
        rig.operator.refused(409, "writer_conflict", "POST", ATTACHMENTS, {"host": host})
    rig.operator.refused(404, "not_found", "POST", ATTACHMENTS, {"host": "hst_" + "0" * 24})
    assert [host["name"] for host in rig.operator.items("/v1/hosts")] == ["known", "one"]
    assert [host["name"] for host in rig.admin.items(f"{TENANT}/hosts")] == ["one"]


@pytest.mark.parametrize("present, admitted", [
    (["ro", "ro"], {"ro", "rw", "migration"}),
    (["rw"], {"ro", "migration"}),
    (["migration"], {"ro", "migration"}),
    (["rw", "migration"], {"ro"}),
    (["migration", "migration"], {"ro"}),
])
def test_the_writer_rule(rig, present, admitted):
    for number, mode in enumerate(present):
        rig.attach(host=f"holder{number}", mode=mode)
    for mode in ("ro", "rw", "migration"):
        if mode in admitted:
            rig.admin.delete(path_of(rig.attach(mode=mode)))
        else:
            detail = rig.operator.refused(
                409, "writer_conflict", "POST", ATTACHMENTS, {"host": "one", "mode": mode})
            assert all(f"'holder{number}'" in detail for number in range(len(present)))


@pytest.mark.parametrize("mode, hosts, outcomes", [
    ("rw", range(12), {201: 1, 409: 11}),
    ("migration", range(12), {201: 2, 409: 10}),
    ("rw", [1] * 12, {201: 1, 200: 11}),
])
def test_concurrent_attaches_keep_the_rules(rig, mode, hosts, outcomes):
    responses = at_once(
        lambda host: rig.operator.request("POST", ATTACHMENTS, {"host": f"h{host}", "mode": mode}),
        hosts)
    assert collections.Counter(each.status for each in responses) == outcomes
    assert len(rig.node.attachments) == outcomes[201]


def test_a_session_is_shared_by_one_tenant_on_one_host_unless_dedicated(rig):
    rig.add_tenant("rival")
    rig.add_volume(tenant="rival")
    rig.add_volume("alone")
    rig.add_volume("second")
    dedicated, first = rig.attach("alone", dedicated=True), rig.attach()
    assert rig.attach("second")["session_id"] == first["session_id"]
    others = [rig.attach(host="two", mode="ro"), rig.attach(tenant="rival")]
    assert len({each["session_id"] for each in [first, dedicated, *others]}) == 4
    session = rig.admin.get(f"{SESSIONS}/{dedicated['session_id']}")
    assert (session["host"], session["dedicated"], session["state"]) == ("one", True, "active")


def test_a_session_never_reuses_a_device_id_and_ends_with_its_last_attachment(rig):
    rig.add_volume("anchor")
    anchor = rig.attach("anchor")
    for device_id in (2, 3):
        attachment = rig.attach()
        assert rig.node.attachments[attachment["id"]]["device_id"] == device_id
        rig.admin.delete(path_of(attachment))
        rig.api.restart()
    for _ in range(2):
        rig.admin.delete(path_of(anchor))
    assert (rig.node.attachments, rig.node.sessions, rig.admin.items(SESSIONS)) == ({}, {}, [])
    assert rig.attach()["session_id"] != anchor["session_id"]


def test_attaches_and_detaches_race_for_one_session(rig):
    def churn(volume):
        for _ in range(8):
            rig.operator.delete(path_of(rig.attach(volume["name"])))

    at_once(churn, [rig.add_volume(f"disk{number}") for number in range(4)])
    assert (rig.node.attachments, rig.node.sessions) == ({}, {})
    rig.settle()


def test_an_attached_volume_cannot_be_deleted(rig, disk):
    rig.attach(mode="ro")
    assert "'one'" in rig.admin.refused(409, "in_use", "DELETE", f"{VOLUMES}/disk")
    assert disk["id"] in rig.node.volumes


def test_a_misdirected_detach_does_not_claim_a_fence(rig):
    attachment = rig.attach()
    rig.add_volume("other")
    rig.admin.refused(400, "invalid_request", "DELETE", f"{ATTACHMENTS}/one")
    for volume in ("other", "missing"):
        rig.admin.refused(
            400, "invalid_request", "DELETE", f"{attachments_of(volume)}/{attachment['id']}")
    rig.admin.refused(404, "not_found", "DELETE", path_of(attachment | {"tenant_id": "typo"}))
    assert attachment["id"] in rig.node.attachments


def test_a_detach_can_be_repeated_after_its_volume_and_tenant_have_gone(rig):
    path = path_of(rig.attach())
    for each in (path, f"{VOLUMES}/disk", path):
        rig.admin.delete(each)
    for each in (TENANT, path):
        rig.operator.delete(each)


def test_a_volume_has_a_bounded_number_of_attachments(rig):
    for number in range(256):
        rig.attach(host=f"h{number}", mode="ro")
    assert "256" in rig.operator.refused(409, "limit_reached", "POST", ATTACHMENTS, {"host": "one"})


def test_a_session_has_a_bounded_number_of_attachments(rig):
    rig.add_volume("first")
    first = rig.attach("first")
    rig.sql("WITH RECURSIVE n(i) AS (VALUES (2) UNION ALL SELECT i + 1 FROM n WHERE i < 1023)"
            " INSERT INTO attachments"
            " SELECT i, ?, NULL, NULL, ?, -i, 'rnbd', 'ro', 'attached', 0 FROM n",
            first["volume_id"], first["session_id"])
    rig.add_volume("last")
    rig.attach("last")
    assert "1024" in rig.admin.refused(409, "limit_reached", "POST", ATTACHMENTS, {"host": "one"})
    rig.attach(dedicated=True)


def test_device_ids_do_not_wrap(rig):
    rig.add_volume("first")
    rig.attach("first")
    rig.sql("UPDATE sessions SET last_device_id = ?", 2**32 - 1)
    rig.admin.refused(409, "limit_reached", "POST", ATTACHMENTS, {"host": "one"})


def test_the_next_credential_needs_a_dead_session_or_force(rig):
    attachment = rig.attach()
    path = f"{SESSIONS}/{attachment['session_id']}/credentials"
    second = rig.admin.expect(200, "POST", path, {"replaces": 1})
    assert second["generation"] == 2
    assert second["session_name"] != attachment["rnbd"]["session_name"]
    assert rig.admin.expect(200, "POST", path, {"replaces": 1}) == second
    assert rig.admin.get(path_of(attachment))["rnbd"]["session_name"] == second["session_name"]

    rig.node.credentials[attachment["session_id"]]["live_paths"] = 1
    rig.admin.refused(409, "session_live", "POST", path, {"replaces": 2})
    rig.admin.refused(409, "unknown_generation", "POST", path, {"replaces": 3})
    rig.admin.refused(400, "invalid_request", "POST", path, {"force": True})
    assert rig.admin.expect(200, "POST", path, {"replaces": 2, "force": True})["generation"] == 3
