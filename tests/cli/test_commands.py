"""The commands, against the real daemons on a node without RDMA."""

import re

from cli.runner import CONFLICT, NOT_FOUND, REFUSED, USAGE
from cli.tables import fields, rows


def test_a_tenants_life(service, name):
    created = fields(service("tenant", "create", name, "--capacity", "10GiB", "--volumes", "3"))
    assert (created["NAME"], created["CAPACITY"], created["VOLUMES"]) == (name, "10 GiB", "3")
    assert fields(service("tenant", "show", created["ID"])) == created
    assert created in rows(service("tenant", "list"))

    changed = fields(service("tenant", "set", name, "--capacity", "unlimited"))
    assert changed == {**created, "CAPACITY": "unlimited"}

    assert service.run("tenant", "delete", name).stderr == ""
    assert name in service.fails(NOT_FOUND, "tenant", "show", name)
    assert "nothing to delete" in service.run("tenant", "delete", name).stderr


def test_a_volumes_life(ctl, name):
    volume = ctl.json("volume", "create", "data", "--size", "10GiB", "--pool", "default")
    assert volume["size_bytes"] == 10 << 30
    assert ctl.json("volume", "create", "data", "--size", "10G") == volume
    assert "[name_taken]" in ctl.fails(CONFLICT, "volume", "create", "data", "--size", "1G")
    assert fields(ctl("volume", "show", "data")) == {
        "NAME": "data", "ID": volume["id"], "SIZE": "10 GiB", "POOL": "default",
        "STATE": "available", "CREATED": volume["created_at"], "POLICY": "-", "QOS": "-",
        "PROGRESS": "-", "HEALTH": "ok", "ATTACHED": "-", "LABELS": "-", "THICK": "no",
        "SOURCE": "-", "LAST FAILURE": "-", "NODE": volume["node_id"], "ZONE": "-",
        "BLOCK": "512 B"}
    assert "[in_use]" in ctl.fails(CONFLICT, "tenant", "delete", name)
    assert ctl("volume", "delete", "data") == ""
    assert ctl.json("volume", "list") == []


def test_the_apis_objections_reach_the_user(ctl):
    assert "4096" in ctl.fails(USAGE, "volume", "create", "data", "--size", "1000")
    assert "name" in ctl.fails(USAGE, "volume", "create", "two words", "--size", "1M")


def test_a_quota_refuses_and_usage_shows_why(ctl, name):
    ctl("tenant", "set", name, "--capacity", "3MiB")
    ctl("volume", "create", "a", "--size", "2MiB")
    assert "[quota_exceeded]" in ctl.fails(REFUSED, "volume", "create", "b", "--size", "2MiB")
    capacity, volumes, *_ = rows(ctl("tenant", "usage", name))
    assert (capacity["USED"], capacity["LIMIT"]) == ("2 MiB", "3 MiB")
    assert (volumes["USED"], volumes["LIMIT"]) == ("1", "unlimited")
    assert ctl.json("tenant", "usage", name)["capacity_bytes"] == 2 << 20


def test_a_list_has_the_items_of_all_pages(ctl):
    volumes = {f"v{number}" for number in range(101)}
    for volume in volumes:
        ctl("volume", "create", volume, "--size", "4KiB")
    assert ctl.names("volume", "list") == sorted(volumes)


def test_a_tenants_token_works_for_that_tenant_until_it_is_revoked(ctl, name):
    secret = ctl.using(BERTH_HOST="ignored")("token", "create")
    assert re.fullmatch(r"berth_[0-9a-f]{64}\n", secret)
    tenant = ctl.holding(secret)
    ctl("tenant", "create", name + "-other")
    assert tenant.json("volume", "list") == []
    assert "[not_found]" in tenant.fails(NOT_FOUND, "volume", "list", "--tenant", name + "-other")
    assert "[forbidden]" in tenant.fails(REFUSED, "tenant", "list")

    [token] = ctl.json("token", "list")
    assert "nothing was revoked" in ctl.fails(NOT_FOUND, "token", "revoke", token["id"],
                                              "--tenant", name + "-other")
    assert secret.strip() not in ctl.fails(NOT_FOUND, "token", "revoke", secret.strip())
    ctl("token", "revoke", token["id"])
    assert "[unauthenticated]" in tenant.fails(REFUSED, "volume", "list")


def test_a_hosts_life(ctl, name):
    tenant = ctl.holding(ctl("token", "create"))
    assert fields(ctl("host", "add", "web1"))["NAME"] == "web1"
    assert "web1" in ctl.names("host", "list")
    assert ctl.names("host", "list", "--tenant", name) == []
    ctl("host", "allow", "web1")
    assert tenant.names("host", "list") == ["web1"]
    ctl("host", "deny", "web1")
    assert tenant.names("host", "list") == []

    token = ctl.json("token", "create", "--host", "web1")
    assert [(row["ID"], row["ROLE"]) for row in rows(ctl("token", "list", "--host", "web1"))] == [
        (token["id"], "host")]
    ctl("token", "revoke", token["id"], "--host", "web1")
    assert ctl.json("token", "list", "--host", "web1") == []
    ctl("host", "remove", "web1")
    assert "web1" not in ctl.names("host", "list")


def test_the_node_and_its_pool_are_listed(service):
    [node], [pool] = rows(service("node", "list")), rows(service("pool", "list"))
    assert (node["REACHABLE"], node["RDMA"]) == ("yes", "-")
    assert (pool["NAME"], pool["NODE"], pool["CACHE"]) == ("default", node["ID"], "writethrough")


def test_without_rdma_an_attach_is_refused_and_leaves_nothing(ctl):
    ctl("volume", "create", "data", "--size", "1MiB")
    assert "[no_rdma_listener]" in ctl.fails(CONFLICT, "volume", "attach", "data", "--host", "a")
    assert ctl.json("volume", "attachments", "data") == ctl.json("session", "list") == []
    assert "no host a" in ctl.fails(NOT_FOUND, "volume", "detach", "data", "--host", "a")
    ctl("host", "add", "a")
    assert "not attached to host a" in ctl.run("volume", "detach", "data", "--host", "a").stderr
