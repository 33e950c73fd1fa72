"""The rules of snapshots, clones, growth and rollback. tests/pools looks at their data."""

import pytest

from api.cloud import MIB, TENANT, VOLUMES, attachments_of
from harness.daemons import wait_until
from harness.threads import at_once, in_background

DISK, SNAPSHOTS = f"{VOLUMES}/disk", f"{TENANT}/snapshots"


def test_a_snapshot_is_made_once_and_counts_against_the_quotas(rig):
    volume, _ = rig.add_volume(), rig.add_volume("other")
    responses = at_once(lambda _: rig.admin.request("POST", f"{DISK}/snapshots", {"name": "s"}),
                        range(20))
    assert sorted(each.status for each in responses) == [200] * 19 + [201]
    assert rig.usage() == (2, 3 * MIB) and rig.admin.get(f"{TENANT}/usage")["snapshots"] == 1
    rig.admin.refused(409, "name_taken", "POST", f"{VOLUMES}/other/snapshots", {"name": "s"})
    for quota in ({"snapshots": 1}, {"snapshots": None, "capacity_bytes": 3 * MIB}):
        rig.set_quota(**quota)
        assert list(quota)[-1] in rig.admin.refused(
            409, "quota_exceeded", "POST", f"{DISK}/snapshots", {"name": "t"})

    assert rig.admin.items(f"{VOLUMES}/other/snapshots") == []
    rig.admin.delete(DISK)
    assert rig.admin.items(f"{SNAPSHOTS}?volume_id={volume['id']}") == [responses[0].body]
    rig.admin.refused(404, "not_found", "GET", f"{VOLUMES}/{responses[0].body['id']}")
    for _ in range(2):
        rig.admin.delete(f"{SNAPSHOTS}/s")
    assert rig.usage() == (1, MIB)
    rig.settle()


def test_a_clone_is_repeatable_even_after_its_source_has_gone(rig):
    rig.add_volume(size_bytes=2 * MIB)
    source = {"snapshot": rig.admin.create(f"{DISK}/snapshots", name="s")["id"]}
    for status, code, fields in [
        (422, "size_unsupported", {"source": source, "size_bytes": MIB}),
        (404, "not_found", {"source": {"volume": "s"}}),
        (400, "invalid_request", {"source": {}}),
        (400, "invalid_request", {"source": source | {"volume": "disk"}}),
    ]:
        rig.admin.refused(status, code, "POST", VOLUMES, {"name": "copy"} | fields)
    made = rig.admin.create(VOLUMES, name="copy", source=source)
    assert (made["size_bytes"], made["source"]) == (2 * MIB, source)
    rig.admin.delete(f"{SNAPSHOTS}/s")
    assert rig.admin.expect(200, "POST", VOLUMES, {"name": "copy", "source": source}) == made
    for other in [{"size_bytes": 2 * MIB}, {"source": {"volume": "disk"}},
                  {"source": source, "thick": True}, {"source": source, "labels": {"a": ""}}]:
        rig.admin.refused(409, "name_taken", "POST", VOLUMES, {"name": "copy"} | other)


def test_concurrent_growth_and_creates_never_pass_a_quota_together(rig):
    for number in range(10):
        rig.add_volume(f"v{number}")
    rig.set_quota(capacity_bytes=15 * MIB)
    requests = [("PATCH", f"{VOLUMES}/v{n}", {"size_bytes": 2 * MIB}) for n in range(10)]
    requests += [("POST", VOLUMES, {"name": f"w{n}", "size_bytes": MIB}) for n in range(10)]
    responses = at_once(lambda request: rig.admin.request(*request), requests)
    assert len([each for each in responses if each.status < 300]) == 5
    on_node = sum(each["size_bytes"] for each in rig.node.volumes.values())
    assert rig.usage()[1] == on_node == 15 * MIB


def test_a_refused_growth_changes_nothing(rig):
    before = rig.add_volume(size_bytes=2 * MIB)
    assert "shrink" in rig.admin.refused(
        422, "size_unsupported", "PATCH", DISK, {"size_bytes": MIB})
    fault = rig.node.fail("create volumes", "no_space")
    rig.admin.refused(507, "no_space", "PATCH", DISK, {
        "size_bytes": 4 * MIB, "name": "new", "labels": {"a": "b"}, "qos": {"iops": {"limit": 5}}})
    fault.clear()
    rig.settle()
    assert rig.admin.get(DISK) == before | {"last_failure": "no_space"}
    assert rig.usage() == (1, 2 * MIB)


def test_a_refused_growth_gives_back_what_it_has_reserved(rig):
    rig.operator.expect(200, "PATCH", "/v1/pools/default", {"capacity": {"iops": 1000}})
    rig.add_volume()
    rig.add_tenant("rival")
    qos = {"iops": {"reservation": 900}}
    fault = rig.node.fail("create volumes", "no_space")
    rig.operator.expect(507, "PATCH", DISK, {"size_bytes": 4 * MIB, "qos": qos})
    fault.clear()
    rig.operator.expect(200, "PATCH", "/v1/tenants/rival", {"qos": qos})


def test_a_failed_volume_is_not_copied(rig):
    rig.node.ailing_volumes = {rig.add_volume()["id"]: "failed"}
    rig.admin.refused(409, "volume_failed", "POST", f"{DISK}/snapshots", {"name": "s"})
    rig.admin.refused(409, "volume_failed", "POST", VOLUMES,
                      {"name": "copy", "source": {"volume": "disk"}})


def test_a_repeat_says_that_a_snapshot_is_taken_only_once_the_node_has(rig):
    rig.admin.create(VOLUMES, name="disk", size_bytes=MIB, thick=True)
    fault = rig.node.fail("create volumes", "hold")
    requests = []
    for count in (1, 2):
        requests.append(
            in_background(rig.admin.request, "POST", f"{DISK}/snapshots", {"name": "s"}))
        wait_until(lambda: rig.node.steps.count("create volumes") > count, "the message")
    assert not any(request.done() for request in requests)
    fault.clear()
    assert [request.result().status for request in requests] == [201, 200]


def test_a_growth_without_an_answer_is_finished_and_shows_only_then(rig):
    rig.add_volume()
    fault = rig.node.fail("create volumes", "lose_reply")
    rig.admin.refused(503, "node_unavailable", "PATCH", DISK, {"size_bytes": 4 * MIB})
    assert [rig.admin.get(DISK)[key] for key in ("state", "size_bytes")] == ["growing", MIB]
    assert rig.admin.expect(200, "PATCH", DISK, {"size_bytes": 4 * MIB})["state"] == "growing"
    rig.admin.refused(409, "operation_in_progress", "PATCH", DISK, {"size_bytes": 8 * MIB})
    fault.clear()
    rig.settle()
    assert [rig.admin.get(DISK)[key] for key in ("state", "size_bytes")] == ["available", 4 * MIB]


def test_a_rollback_needs_a_detached_volume_and_keeps_it_so_until_it_is_settled(rig):
    rig.add_volume()
    rig.add_volume("other")
    rig.admin.create(f"{DISK}/snapshots", name="s")
    body = {"snapshot": "s"}
    rig.admin.refused(400, "invalid_request", "POST", f"{VOLUMES}/other/rollback", body)
    rig.attach()
    rig.admin.refused(409, "in_use", "POST", f"{DISK}/rollback", body)
    rig.admin.delete(attachments_of("disk"))

    fault = rig.node.fail("create volumes", "lose")
    rig.admin.expect(503, "POST", f"{DISK}/rollback", body)
    for request in [("POST", attachments_of("disk"), {"host": "one"}),
                    ("DELETE", f"{SNAPSHOTS}/s")]:
        rig.admin.refused(409, "operation_in_progress", *request)
    fault.clear()
    rig.settle()
    volume = rig.admin.expect(200, "PATCH", DISK, {"labels": {"a": "b"}})
    assert "source" not in rig.node.settings[volume["id"]]


def test_a_detach_takes_one_host_or_all(rig):
    rig.add_volume()
    for host in ("one", "two", "three"):
        rig.attach(host=host, mode="ro")
    rig.admin.refused(400, "invalid_request", "DELETE", f"{attachments_of('disk')}?host=")
    for query, left in [("?host=nobody", 3), ("?host=two", 2), ("?host=two", 2), ("", 0), ("", 0)]:
        rig.admin.delete(attachments_of("disk") + query)
        assert len(rig.admin.get(DISK)["attachments"]) == len(rig.node.attachments) == left
    assert rig.node.sessions == {}


def test_capacity_is_the_lesser_of_the_quota_and_the_pool(rig):
    def room():
        [pool] = rig.admin.items(f"{TENANT}/capacity?pool=default")
        return pool["thin_bytes"], pool["thick_bytes"]

    rig.add_volume()
    assert room() == (1 << 50, 15 << 35)
    rig.set_quota(capacity_bytes=10 * MIB)
    assert room() == (9 * MIB, 9 * MIB)
    rig.set_quota(volumes=1)
    assert room() == (0, 0) and rig.admin.items(f"{TENANT}/capacity?pool=other") == []


@pytest.mark.parametrize("ratio", [0, 0.5, 1001, "2", True])
def test_a_ratio_that_makes_no_sense_is_refused(rig, ratio):
    assert "overcommit_ratio" in rig.operator.refused(
        400, "invalid_request", "PATCH", "/v1/pools/default", {"overcommit_ratio": ratio})


def test_health_is_unknown_while_the_node_is_away_and_a_tenant_can_still_be_suspended(rig):
    rig.add_volume()
    rig.node.stop()
    assert rig.admin.get(DISK)["health"] == "unknown"
    for suspended in (True, False):
        rig.operator.expect(200, "PATCH", TENANT, {"suspended": suspended})
    rig.node.start()
    wait_until(lambda: rig.admin.get(DISK)["health"] == "ok", "the node")
