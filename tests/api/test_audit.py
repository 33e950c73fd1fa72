"""The audit trail has every change and refusal, and shows each tenant only its own."""

import json

from api.cloud import MIB, MISSING, TENANT, VOLUMES
from api.contract import OPERATIONS
from harness.daemons import wait_until
from harness.threads import at_once, in_background

CREATE = "POST /v1/tenants/{tenant}/volumes"


def events_of(cloud, response, trail="/v1/audit"):
    return cloud.operator.items(f"{trail}?id={response.headers['X-Request-Id']}")


def test_an_event_says_who_did_what_and_the_log_has_its_request(cloud):
    body = {"name": "disk", "size_bytes": MIB, "labels": {"k": "é\"'"}}
    response = cloud.admin.request("POST", VOLUMES, body)
    [event], [token] = events_of(cloud, response), cloud.admin.items(f"{TENANT}/tokens")
    assert event == event | {
        "action": CREATE, "outcome": "done", "status": 201, "code": None, "body": body,
        "role": "admin", "token_id": token["id"], "tenant_id": response.body["tenant_id"],
        "object_id": response.body["id"]}
    assert event["request_id"] in cloud.api.log()


def test_every_change_and_every_refusal_leaves_one_event_and_a_read_none(cloud):
    for method, pattern in OPERATIONS:
        response = cloud.operator.request(method, pattern.format(**MISSING))
        expected = [] if (method, response.status) == ("GET", 200) else [
            (f"{method} {pattern}", response.status)]
        events = events_of(cloud, response)
        assert [(each["action"], each["status"]) for each in events] == expected


def test_refusals_and_failures_have_their_code_and_no_body(rig):
    rig.node.fail("create volumes", "lose")
    body = {"name": "disk", "size_bytes": MIB}
    for client, outcome, code in [
        (rig.admin.with_token("wrong"), "refused", "unauthenticated"),
        (rig.client_for(TENANT, role="reader"), "refused", "forbidden"),
        (rig.admin, "failed", "node_unavailable"),
    ]:
        [event] = events_of(rig, client.request("POST", VOLUMES, body))
        assert (event["outcome"], event["code"]) == (outcome, code)
        assert event["body"] == (body if outcome == "failed" else None)


def test_a_change_that_a_crash_interrupts_is_there(rig):
    fault = rig.node.fail("create volumes", "hold")
    request = in_background(rig.add_volume)
    fault.wait()
    rig.api.kill()
    assert isinstance(request.exception(), OSError)
    fault.clear()
    rig.api.start()
    [event] = rig.operator.items("/v1/audit?outcome=unfinished")
    assert (event["action"], event["body"]["name"]) == (CREATE, "disk")


def test_a_tenant_sees_its_own_events_and_learns_nothing_of_others(cloud):
    theirs = cloud.add_volume()
    rival = cloud.add_tenant("rival")
    attempt = rival.request("DELETE", f"{VOLUMES}/disk")
    assert events_of(cloud, attempt, f"{TENANT}/audit") == []
    cloud.operator.expect(400, "DELETE", f"/v1/tenants/rival/volumes/{theirs['id']}")

    events = rival.items("/v1/tenants/rival/audit")
    assert [each["status"] for each in events] == [201, 201, 404, 400]
    assert theirs["id"] not in json.dumps(events) and theirs["tenant_id"] not in json.dumps(events)


def test_the_trail_is_in_order_and_can_be_searched(cloud):
    volume = cloud.add_volume()
    cloud.admin.expect(200, "PATCH", f"{VOLUMES}/disk", {"name": "new"})
    cloud.admin.expect(422, "PATCH", f"{VOLUMES}/new", {"size_bytes": 4096})
    cloud.admin.delete(f"{VOLUMES}/new")

    def statuses(query):
        return [each["status"] for each in cloud.admin.items(f"{TENANT}/audit?{query}", 1)]

    assert statuses(f"id={volume['id']}") == [201, 200, 422, 204]
    assert statuses(f"id={volume['id']}&since={volume['created_at']}") == [201, 200, 422, 204]
    assert statuses(f"id={volume['id']}&until={volume['created_at']}") == []
    assert statuses("outcome=refused&until=2999-01-01T00:00:00.5%2B02:00") == [422]
    assert statuses("since=2999-01-01T00:00:00Z") == []
    for query in ("since=yesterday", "until=2030-01-01", "since=2030-01-01T00:00:00+02:00"):
        assert "2030-01-31T12:00:00Z" in cloud.admin.refused(
            400, "invalid_request", "GET", f"{TENANT}/audit?{query}")


def test_a_flood_of_strangers_is_sampled(cloud):
    stranger = cloud.operator.with_token(None)
    stranger.observer = None
    at_once(lambda _: [stranger.request("GET", VOLUMES) for _ in range(500)], range(2))
    times = [row[0] for row in cloud.sql("SELECT at FROM audit WHERE status = 401")]
    assert 100 <= len(times) <= 101 + 10 * (max(times) - min(times) + 1)


def test_events_outlive_their_tenant_but_not_their_time(cloud):
    tenant = cloud.operator.get(TENANT)
    cloud.operator.delete(TENANT)
    assert len(cloud.operator.items(f"/v1/audit?id={tenant['id']}")) == 3
    cloud.restart_with("--keep-audit", "1s")
    wait_until(lambda: not cloud.operator.items("/v1/audit"), "the trail to be pruned")


def test_large_labels_are_left_out_of_an_event(cloud):
    cloud.add_volume()
    body = {"name": "new", "labels": {f"key{number}": None for number in range(3000)}}
    [event] = events_of(cloud, cloud.admin.request("PATCH", f"{VOLUMES}/disk", body))
    assert event["body"] == {"name": "new", "labels": "omitted"}
