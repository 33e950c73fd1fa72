"""Roles, and the wall between tenants."""

import json

import pytest

from api.cloud import MIB, MISSING, SESSIONS, TENANT, VOLUMES, attachments_of, path_of
from api.contract import OPERATIONS

GUARDED = {route: operation["x-roles"]
           for route, operation in OPERATIONS.items() if "x-roles" in operation}


def furnish(rig):
    """Gives acme one of everything, and returns the values for a path's placeholders."""
    rig.operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": 3600})
    deleted = rig.add_volume("deleted")
    rig.admin.delete(f"{VOLUMES}/deleted")
    rig.add_volume()
    snapshot = rig.admin.create(f"{VOLUMES}/disk/snapshots", name="snap")
    attachment = rig.attach()
    return {"tenant": attachment["tenant_id"], "volume": attachment["volume_id"], "host": "one",
            "attachment": attachment["id"], "session": attachment["session_id"],
            "token": rig.admin.items(f"{TENANT}/tokens")[0]["id"], "pool": "default",
            "snapshot": snapshot["id"], "id": deleted["id"], "node": attachment["node_id"],
            "policy": MISSING["policy"]}  # Policies belong to no tenant.


def holdings(rig):
    return [rig.admin.items(f"{TENANT}/{collection}")
            for collection in ("volumes", "snapshots", "deleted-volumes", "sessions", "tokens")]


def answer(client, method, pattern, values, body=None):
    """The response, without the caller's own words."""
    response = client.request(method, pattern.format(**values), body)
    text = json.dumps(response.body)
    for name, value in values.items():
        text = text.replace(f"'{value}'", name)
    return response.status, text


@pytest.mark.parametrize("token", [None, "wrong", "berth_" + "0" * 64])
def test_every_route_needs_a_valid_token(cloud, token):
    for method, pattern in GUARDED:
        response = cloud.operator.with_token(token).request(method, pattern.format(**MISSING))
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_every_route_admits_exactly_its_documented_roles(cloud):
    cloud.operator.create("/v1/hosts", name="one")
    clients = {"operator": cloud.operator, "admin": cloud.admin,
               "reader": cloud.client_for(TENANT, role="reader"),
               "host": cloud.client_for("/v1/hosts/one"),
               "monitor": cloud.client_for("/v1", role="monitor"),
               "join": cloud.client_for("/v1", role="join")}
    assert {role for roles in GUARDED.values() for role in roles} == set(clients)
    assert set(OPERATIONS) - set(GUARDED) == {("GET", "/readyz"), ("GET", "/openapi.yaml")}
    for (method, pattern), roles in GUARDED.items():
        for role, client in clients.items():
            status = client.request(method, pattern.format(**MISSING)).status
            assert (status == 403) == (role not in roles), (method, pattern, role)
        assert method == "GET" or not {"reader", "monitor"} & set(roles)


@pytest.mark.invariant(1)
@pytest.mark.parametrize("stranger", ["admin", "reader", "host", "allowed host"])
def test_the_objects_of_others_look_exactly_like_missing_ones(rig, stranger):
    theirs = furnish(rig)
    rig.add_tenant("rival")
    rig.add_volume("mine", tenant="rival")
    rig.attach("mine", "two", "rival")
    before = holdings(rig)
    if stranger in ("admin", "reader"):
        client = rig.client_for("/v1/tenants/rival", role=stranger)
    else:
        client = rig.client_for("/v1/hosts/two")
    if stranger == "allowed host":
        rig.operator.expect(204, "PUT", "/v1/hosts/two/tenants/acme")
    # Every object is tried by itself too, under parents that the stranger may see.
    visible = {"tenant": "acme" if stranger == "allowed host" else "rival"}
    parents = [visible, {**visible, "volume": "mine"}] + [{}] * (stranger != "allowed host")

    for method, pattern in GUARDED:
        for own in parents:
            if "{" not in pattern.format(**{name: "{" for name in MISSING} | own):
                continue
            assert answer(client, method, pattern, theirs | own) == answer(
                client, method, pattern, MISSING | own), (method, pattern)
    assert holdings(rig) == before


def test_the_objects_of_others_look_like_missing_ones_in_a_body_or_a_query_too(rig):
    theirs = furnish(rig)
    client = rig.add_tenant("rival")
    rig.add_volume("mine", tenant="rival")
    rival = "/v1/tenants/rival"

    def answers(ids):
        return [answer(client, method, pattern, ids, body) for method, pattern, body in [
            ("POST", f"{rival}/volumes", {"name": "new", "source": {"volume": ids["volume"]}}),
            ("POST", f"{rival}/volumes", {"name": "new", "source": {"volume": ids["id"]}}),
            ("POST", f"{rival}/volumes", {"name": "new", "source": {"snapshot": ids["snapshot"]}}),
            ("POST", f"{rival}/volumes/mine/rollback", {"snapshot": ids["snapshot"]}),
            ("DELETE", rival + "/volumes/{id}?purge=true", None),
            ("DELETE", rival + "/volumes/mine/attachments?host={host}", None),
            ("GET", rival + "/snapshots?volume_id={volume}", None),
            ("GET", rival + "/audit?id={tenant}", None),
        ]]

    before = holdings(rig)
    missing = MISSING | {"volume": "vol_" + "1" * 24, "tenant": "ten_" + "0" * 24}
    assert answers(theirs) == answers(missing)
    assert holdings(rig) == before


@pytest.mark.parametrize("tenant", ["rival", "nobody"])
def test_the_operator_is_told_of_a_detach_under_the_wrong_tenant(rig, tenant):
    attachment = furnish(rig)["attachment"]
    rig.add_tenant("rival")
    rig.add_volume(tenant="rival")
    path = f"/v1/tenants/{tenant}/volumes/disk/attachments/{attachment}"
    assert "tenant acme" in rig.operator.refused(400, "invalid_request", "DELETE", path)
    assert attachment in rig.node.attachments

    rig.node.fail("delete sessions", "lose")
    rig.admin.expect(503, "DELETE", f"{attachments_of('disk')}/{attachment}")
    rig.operator.refused(400, "invalid_request", "DELETE", path)


def test_the_operator_is_told_of_a_volume_or_token_under_the_wrong_owner(rig):
    ids = furnish(rig)
    rig.add_tenant("rival")
    hosts_token = rig.operator.create("/v1/hosts/one/tokens")["id"]
    [(operators_token,)] = rig.sql("SELECT id FROM tokens WHERE role = 'operator'")
    for path, owner in {
        f"/v1/tenants/rival/volumes/{ids['volume']}": "tenant acme",
        f"/v1/tenants/rival/tokens/{ids['token']}": "tenant acme",
        f"/v1/hosts/one/tokens/{ids['token']}": "tenant acme",
        f"{TENANT}/tokens/{hosts_token}": "host one",
        f"/v1/hosts/nowhere/tokens/{operators_token}": "the operator",
    }.items():
        assert owner in rig.operator.refused(400, "invalid_request", "DELETE", path)
    rig.admin.get(f"{VOLUMES}/disk")


def test_lists_and_usage_hold_only_the_tenants_own(rig):
    furnish(rig)
    rival = rig.add_tenant("rival")
    for collection in ("volumes", "snapshots", "deleted-volumes", "sessions", "hosts"):
        assert rival.items(f"/v1/tenants/rival/{collection}") == []
    assert len(rival.items("/v1/tenants/rival/tokens")) == 1
    assert not any(rival.get("/v1/tenants/rival/usage").values())
    rival.create("/v1/tenants/rival/volumes", name="disk", size_bytes=2 * MIB)
    assert rig.admin.get(f"{VOLUMES}/disk")["size_bytes"] == MIB


def test_a_tenant_attaches_only_to_hosts_that_allow_it(rig):
    rig.add_volume()

    def refusal():
        return rig.admin.refused(404, "not_found", "POST", attachments_of("disk"), {"host": "one"})

    unknown = refusal()
    host = rig.operator.create("/v1/hosts", name="one")
    assert refusal() == unknown

    grant = "/v1/hosts/one/tenants/acme"
    rig.operator.expect(204, "PUT", grant)
    rig.operator.expect(204, "PUT", grant)
    assert rig.admin.items(f"{TENANT}/hosts") == [host | {"nvme_access": None}]
    attachment = rig.admin.create(attachments_of("disk"), host=host["id"])
    rig.operator.refused(409, "in_use", "DELETE", grant)
    rig.operator.refused(409, "in_use", "DELETE", "/v1/hosts/one")

    rig.admin.delete(path_of(attachment))
    rig.operator.delete(grant)
    assert refusal() == unknown


def test_a_host_reads_only_its_own_attachments_and_credentials(rig):
    rig.add_volume()
    own, other = rig.attach(mode="ro"), rig.attach(host="two", mode="ro")
    host = rig.client_for("/v1/hosts/one")
    assert [each["id"] for each in host.items("/v1/hosts/one/attachments")] == [own["id"]]
    assert host.get(path_of(own)) == own
    credential = host.expect(200, "POST", f"{SESSIONS}/{own['session_id']}/credentials")
    assert credential["session_name"] == own["rnbd"]["session_name"]

    host.refused(404, "not_found", "GET", "/v1/hosts/two/attachments")
    host.refused(404, "not_found", "GET", path_of(other))
    host.refused(404, "not_found", "POST", f"{SESSIONS}/{other['session_id']}/credentials")


@pytest.mark.parametrize("protocol", ["rnbd", "nbd"])
def test_a_reader_gets_no_credential(rig, protocol):
    rig.add_volume()
    attachment = rig.attach(protocol=protocol)
    seen = rig.client_for(TENANT, role="reader").get(path_of(attachment))
    assert set(attachment) - set(seen) == {"credential", "fused_reads", protocol} & set(attachment)


def test_no_secret_reaches_the_catalog_or_the_log(rig):
    rig.add_volume()
    secrets = [rig.attach()["rnbd"]["session_name"], rig.operator.token, rig.admin.token]
    for secret in secrets:
        rig.admin.request("GET", f"{SESSIONS}/{secret}")
        rig.admin.request("POST", VOLUMES, {secret: secret})
        rig.admin.request("DELETE", f"{TENANT}/tokens/{secret}")
        rig.admin.with_token(f"{secret}x").request("GET", VOLUMES, headers={"X-Request-Id": secret})
    stored = rig.api.log_path.read_bytes() + rig.api.catalog.stored_bytes()
    assert b"acme" in stored
    assert not [secret for secret in secrets if secret.encode() in stored]
