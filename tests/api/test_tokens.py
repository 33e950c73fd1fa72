"""Issuing tokens, and their end."""

import pytest

from api.cloud import TENANT, VOLUMES
from harness.daemons import wait_until


def lifetime(cloud, issued):
    """To the second, give or take one."""
    [(seconds,)] = cloud.sql(
        "SELECT expires_at - created_at FROM tokens WHERE id = ?", issued["id"])
    return pytest.approx(seconds, abs=1)


@pytest.mark.parametrize("owner, role, readable", [
    (TENANT, "admin", VOLUMES), ("/v1/hosts/one", "host", "/v1/hosts/one/attachments")])
def test_a_token_works_until_it_is_revoked_or_its_owner_goes(cloud, owner, role, readable):
    cloud.operator.create("/v1/hosts", name="one")
    issued = cloud.operator.create(f"{owner}/tokens", role=role)
    revoked, kept = cloud.operator.with_token(issued.pop("token")), cloud.client_for(owner)
    assert issued in cloud.operator.items(f"{owner}/tokens")
    revoked.get(readable)

    cloud.operator.refused(400, "invalid_request", "DELETE", f"{owner}/tokens/{revoked.token}")
    for _ in range(2):
        cloud.operator.delete(f"{owner}/tokens/{issued['id']}")
    revoked.refused(401, "unauthenticated", "GET", readable)
    kept.get(readable)

    cloud.operator.delete(owner)
    cloud.operator.delete(f"{owner}/tokens/{issued['id']}")
    cloud.operator.create(owner.rpartition("/")[0], name=owner.rpartition("/")[2])
    kept.refused(401, "unauthenticated", "GET", readable)


def test_a_tenant_issues_only_its_own_roles_and_only_so_many_tokens(cloud):
    tokens = f"{TENANT}/tokens"
    for role in ("operator", "monitor", "host"):
        detail = cloud.admin.refused(400, "invalid_request", "POST", tokens, {"role": role})
        assert "'role'" in detail
    for _ in range(99):
        cloud.admin.create(tokens)
    assert "100" in cloud.admin.refused(409, "limit_reached", "POST", tokens)


def test_a_token_expires(cloud):
    brief = cloud.client_for(TENANT, expires_in_seconds=1)
    wait_until(lambda: brief.request("GET", VOLUMES).status == 401, "the token to expire")
    assert "expired" in brief.refused(401, "unauthenticated", "GET", VOLUMES)
    cloud.admin.get(VOLUMES)


def test_no_token_outlives_its_issuer_or_the_servers_limit(cloud):
    tokens = f"{TENANT}/tokens"
    issuer = cloud.client_for(TENANT, expires_in_seconds=1000)
    issuer.refused(400, "invalid_request", "POST", tokens, {"expires_in_seconds": 2000})
    issuer.create(tokens)
    assert cloud.sql("SELECT count(DISTINCT expires_at) FROM tokens") == [(1,)]

    cloud.restart_with("--token-lifetime", "1h")
    assert lifetime(cloud, cloud.operator.create(tokens)) == 3600
    assert lifetime(cloud, cloud.operator.create(tokens, expires_in_seconds=60)) == 60
    assert "3600" in cloud.operator.refused(
        400, "invalid_request", "POST", tokens, {"expires_in_seconds": 3601})


def test_further_operators_go_when_revoked_or_when_the_files_token_is_replaced(cloud):
    [first] = cloud.operator.items("/v1/tokens")
    assert "'role'" in cloud.operator.refused(400, "invalid_request", "POST", "/v1/tokens")
    issued = cloud.operator.create("/v1/tokens", role="operator")
    revoked = cloud.operator.with_token(issued["token"])
    second, monitor = (cloud.client_for("/v1", role=role) for role in ("operator", "monitor"))
    second.refused(409, "in_use", "DELETE", f"/v1/tokens/{first['id']}")
    second.delete(f"/v1/tokens/{issued['id']}")
    revoked.refused(401, "unauthenticated", "GET", "/v1/tenants")

    cloud.api.token_file.unlink()
    cloud.api.restart()
    second.refused(401, "unauthenticated", "GET", "/v1/tenants")
    monitor.get("/v1/metering")
