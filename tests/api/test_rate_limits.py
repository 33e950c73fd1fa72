"""Each tenant and host has its own budget of requests."""

from api.cloud import MIB, TENANT, VOLUMES
from harness.daemons import wait_until


def exhaust(client, path):
    """Returns the first refusal, and how many requests were served before it."""
    for served in range(1000):
        response = client.request("GET", path)
        if response.status != 200:
            return response, served
    raise AssertionError("no request was refused")


def test_a_tenant_over_its_rate_waits_and_nobody_else_does(cloud):
    cloud.operator.expect(200, "PATCH", TENANT, {"requests_per_second": 1})
    rival, reader = cloud.add_tenant("rival"), cloud.client_for(TENANT, role="reader")
    refusal, served = exhaust(cloud.admin, VOLUMES)
    assert served >= 10
    assert (refusal.body["code"], refusal.headers["Retry-After"]) == ("rate_limited", "1")
    wait_until(lambda: reader.request("GET", VOLUMES).status == 429, "a shared budget")
    for _ in range(30):
        rival.get("/v1/tenants/rival/volumes")
        cloud.operator.get(VOLUMES)
    wait_until(lambda: cloud.admin.request("GET", VOLUMES).status == 200, "the budget to return")


def test_a_refused_change_has_no_effect(cloud):
    cloud.operator.expect(200, "PATCH", TENANT, {"requests_per_second": 1})
    statuses = {f"v{i}": cloud.admin.request(
        "POST", VOLUMES, {"name": f"v{i}", "size_bytes": MIB}).status for i in range(100)}
    assert set(statuses.values()) == {201, 429}
    assert {volume["name"] for volume in cloud.operator.items(VOLUMES)} == {
        name for name, status in statuses.items() if status == 201}


def test_the_servers_rate_holds_for_hosts_and_for_tenants_without_their_own(cloud):
    cloud.operator.create("/v1/hosts", name="one")
    host = cloud.client_for("/v1/hosts/one")
    cloud.restart_with("--request-rate", "1")
    assert "host" in exhaust(host, "/v1/hosts/one/attachments")[0].body["detail"]
    assert "tenant" in exhaust(cloud.admin, VOLUMES)[0].body["detail"]
