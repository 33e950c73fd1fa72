"""QoS and the RDMA quotas on the command line."""

import pytest

from cli.runner import CONFLICT, USAGE, Dev
from cli.tables import fields, rows


@pytest.fixture(scope="module")
def ctl(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("qos")
    (scratch / "state/pool").mkdir(parents=True)  # there, a test can see what is left behind
    with Dev(scratch / "state", scratch) as dev:
        dev.wait_until_ready().ctl("tenant", "create", "acme")
        yield dev.ctl.using(BERTH_TENANT="acme")


def test_settings_read_back_as_they_were_typed(ctl):
    settings = "iops.limit=500,bytes_per_second.limit=10MiB,bytes_per_second.burst=20MiB"
    assert fields(ctl("policy", "create", "gold", "--qos", settings))["QOS"] == settings
    volume = fields(ctl("volume", "create", "a", "--size", "1G", "--policy", "gold",
                        "--qos", "iops.limit=50"))
    assert volume["POLICY"] == "gold" and volume["QOS"].startswith("iops.limit=50,bytes")
    assert "BURST BALANCE" not in ctl("volume", "usage", "a")
    ctl("policy", "set", "gold", "--qos", "bytes_per_second=none")
    assert fields(ctl("volume", "set", "a", "--qos", "none"))["QOS"] == "iops.limit=500"
    ctl.fails(CONFLICT, "policy", "delete", "gold")
    assert fields(ctl("volume", "set", "a", "--policy", "none"))["QOS"] == "-"
    ctl("policy", "delete", "gold")
    assert rows(ctl("policy", "list")) == []


def test_new_tenants_get_the_defaults_unless_told_otherwise(ctl):
    unset = fields(ctl("tenant", "defaults"))
    assert set(unset.values()) == {"unlimited", "-"}
    ctl("tenant", "defaults", "--volumes", "5", "--pinned", "1GiB")
    shown = fields(ctl("tenant", "defaults", "--qos", "iops.limit=500"))
    assert shown == unset | {"VOLUMES": "5", "PINNED": "1 GiB", "QOS": "iops.limit=500"}
    assert ctl.json("tenant", "defaults")["quota"]["volumes"] == 5
    usual = fields(ctl("tenant", "create", "usual"))
    free = fields(ctl("tenant", "create", "free", "--volumes", "unlimited", "--qos", "none"))
    assert [(each["VOLUMES"], each["QOS"]) for each in (usual, free)] == [
        ("5", "iops.limit=500"), ("unlimited", "-")]
    assert "--label" in ctl.fails(USAGE, "tenant", "defaults", "--label", "a=b")
    assert fields(ctl("tenant", "defaults", "--volumes", "unlimited", "--pinned", "unlimited",
                      "--qos", "none")) == unset


@pytest.mark.parametrize("settings, cause", [
    ("iops.limit", "'iops.limit'"), ("iops.limit=1K", "'iops.limit=1K'"), ("weight=1,", "''"),
    ("iops.limit=-1", "whole numbers"), ("iops=500", "'qos.iops' must be an object"),
    ("iops.limt=5", "'qos.iops.limt' is unknown"), (b"\xff=1", "KEY=VALUE")])
def test_a_bad_setting_is_named(ctl, settings, cause):
    assert cause in ctl.fails(USAGE, "tenant", "set", "acme", "--qos", settings)


def test_the_rdma_quotas_and_a_hosts_cpus(ctl):
    ctl("tenant", "set", "acme", "--queue-pairs", "66", "--pinned", "1GiB")
    quotas = {row["QUOTA"]: row for row in rows(ctl("tenant", "usage", "acme").split("\n\n")[0])}
    assert quotas["pinned_bytes"] == {
        "QUOTA": "pinned_bytes", "USED": "0 B", "GRANTED": "0 B", "LIMIT": "1 GiB"}
    assert (quotas["queue_pairs"]["LIMIT"], quotas["sessions"]["LIMIT"]) == ("66", "unlimited")
    assert fields(ctl("host", "add", "web1", "--cpus", "8"))["CPUS"] == "8"
    assert fields(ctl("host", "set", "web1", "--cpus", "16"))["CPUS"] == "16"


def test_a_pool_is_measured_only_when_idle_or_forced(ctl, tmp_path_factory):
    ctl("volume", "create", "busy", "--size", "1M")
    ctl("volume", "attach", "busy", "--protocol", "nbd")
    ctl("pool", "set", "default", "--rates", "iops=7")
    assert "force" in ctl.fails(CONFLICT, "pool", "measure", "default")
    capacity = ctl.json("pool", "measure", "default", "--apply", "--force")["capacity"]
    assert sorted(capacity) == ["read_bytes_per_second", "read_iops", "write_bytes_per_second",
                                "write_iops"]
    assert not list(tmp_path_factory.getbasetemp().glob("qos*/state/pool/vol_ffff*ffff"))
    assert fields(ctl("pool", "set", "default", "--rates", "none"))["RATES"] == "-"
