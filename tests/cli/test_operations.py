"""An operator's daily work: tenants, tokens, pools, billing and the audit trail."""

import datetime

from cli.runner import CONFLICT, FAILED, NOT_FOUND, REFUSED, USAGE
from cli.tables import fields, rows
from harness.daemons import wait_until

CREATE = ["volume", "create", "db", "--size", "1MiB"]


def test_suspension_stops_changes_and_ends_attachments_only_if_asked(ctl, name):
    tenant = ctl.holding(ctl("token", "create"))
    for volume in ("a", "b"):
        tenant("volume", "create", volume, "--size", "1MiB")
        tenant("volume", "attach", volume, "--protocol", "nbd")

    def attached():
        return [row["ATTACHED"] for row in rows(tenant("volume", "list"))]

    assert fields(ctl("tenant", "suspend", name))["STATE"] == "suspended"
    assert "[tenant_suspended]" in tenant.fails(REFUSED, *CREATE)
    assert attached() == ["rw", "rw"]
    ctl("tenant", "suspend", name, "--detach")
    assert attached() == ["-", "-"]
    assert fields(ctl("tenant", "resume", name))["STATE"] == "active"
    assert tenant.json(*CREATE)["state"] == "available"


def test_a_forced_delete_needs_a_suspension_and_leaves_only_the_bill(ctl, name, folder):
    (folder / "image").write_bytes(b"x" * 8192)
    ctl("volume", "import", "db", "--file", folder / "image")
    ctl("snapshot", "create", "monday", "--volume", "db")
    ctl("volume", "attach", "db", "--protocol", "nbd")
    assert fields(ctl("tenant", "metering", name))["WRITTEN"] == "8 KiB"

    assert "Suspend the tenant" in ctl.fails(CONFLICT, "tenant", "delete", name, "--force")
    ctl("tenant", "suspend", name)
    assert ctl("tenant", "delete", name, "--force") == ""
    assert "[not_found]" in ctl.fails(NOT_FOUND, "tenant", "show", name)
    [bill] = [row for row in rows(ctl("tenant", "metering")) if row["TENANT"] == name]
    assert bill["WRITTEN"] == "8 KiB" and bill["DELETED"] != "-"


def test_capacity_is_bounded_by_the_quota(ctl, name):
    ctl("tenant", "set", name, "--capacity", "3MiB")
    ctl(*CREATE)
    [room] = rows(ctl("tenant", "capacity", name, "--pool", "default"))
    assert (room["POOL"], room["THIN"], room["THICK"]) == ("default", "2 MiB", "2 MiB")


def test_overcommit_bounds_a_pool_until_it_is_lifted(ctl):
    pool = ctl.json("pool", "list")[0]
    create = ["volume", "create", "huge", "--size", f"{2 * pool['total_bytes'] >> 20}MiB"]
    assert fields(ctl("pool", "set", "default", "--overcommit", "1.1"))["OVERCOMMIT"] == "1.1"
    assert "[no_space]" in ctl.fails(FAILED, *create)
    assert "overcommit_ratio" in ctl.fails(USAGE, "pool", "set", "default", "--overcommit", "0.5")
    ctl("pool", "set", "default", "--overcommit", "unlimited")
    assert ctl.json(*create)["state"] == "available"
    ctl("volume", "delete", "huge")


def test_a_readers_token_only_reads(ctl):
    reader = ctl.holding(ctl("token", "create", "--role", "reader", "--expires-in", "90d"))
    assert reader.names("volume", "list") == []
    assert "[forbidden]" in reader.fails(REFUSED, *CREATE)
    [token] = rows(ctl("token", "list"))
    created, expires = (datetime.datetime.fromisoformat(token[k]) for k in ("CREATED", "EXPIRES"))
    assert (token["ROLE"], round((expires - created) / datetime.timedelta(1))) == ("reader", 90)


def test_a_token_expires(ctl):
    tenant = ctl.holding(ctl("token", "create", "--expires-in", "1s"))

    def refusal():
        return tenant.start("volume", "list").communicate()[1]

    assert "[unauthenticated]" in wait_until(refusal, "the token to expire")


def test_a_monitors_token_is_the_operators_and_reads_only_figures(ctl):
    token = ctl.json("token", "create", "--role", "monitor")
    monitor = ctl.holding(token["token"])
    assert monitor.json("tenant", "metering") != []
    assert "[forbidden]" in monitor.fails(REFUSED, "volume", "list")
    assert ctl.json("token", "list") == []
    assert {"ID": token["id"], "ROLE": "monitor", "CREATED": token["created_at"],
            "EXPIRES": "never"} in rows(ctl("token", "list", "--operator"))
    ctl("token", "revoke", token["id"], "--operator")
    assert "[unauthenticated]" in monitor.fails(REFUSED, "tenant", "metering")


def test_the_audit_trail_is_filtered(ctl):
    token = ctl.json("token", "create")
    tenant = ctl.holding(token["token"])
    volume = tenant.json(*CREATE)["id"]
    tenant.fails(USAGE, "volume", "resize", "db", "--size", "4KiB")

    def events(*options):
        return [(row["TOKEN"], row["OUTCOME"], row["CODE"], row["OBJECT"])
                for row in rows(tenant("audit", *options))]

    done = (token["id"], "done", "-", volume)
    refused = (token["id"], "refused", "size_unsupported", volume)
    assert events("--id", volume, "--since", "1h") == [done, refused]
    assert events("--outcome", "refused", "--since", "2020-01-01T00:00:00+02:00") == [refused]
    assert events("--until", "1h") == []
    assert "[forbidden]" in tenant.fails(REFUSED, "audit", "--all")


def test_all_means_every_tenants_events(ctl, name):
    other = ctl.json("tenant", "create", name + "-other")["id"]
    assert ctl.json("audit", "--id", other) == []
    assert [row["ACTION"] for row in rows(ctl("audit", "--all", "--id", other))] == [
        "POST /v1/tenants"]
