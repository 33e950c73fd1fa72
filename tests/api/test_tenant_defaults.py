"""The quotas and QoS that new tenants get."""

import pytest

from api.cloud import MIB, TENANT

GIB = 1024 * MIB
DEFAULTS, TENANTS, POLICIES, POOL = (
    "/v1/tenant-defaults", "/v1/tenants", "/v1/qos-policies", "/v1/pools/default")
QUOTA = {"capacity_bytes": GIB, "volumes": 2, "snapshots": 3, "sessions": 4, "queue_pairs": 500,
         "memory_regions": 600, "pinned_bytes": 7 * GIB}
UNLIMITED = dict.fromkeys(QUOTA)
QOS = {"weight": 2, "iops": {"limit": 100, "burst": 300}}
ALL = {"quota": QUOTA, "qos": QOS, "qos_policy": "gold"}
NONE = {"quota": UNLIMITED, "qos": {}, "qos_policy": None}


def settings_of(record):
    return {name: record[name] for name in ALL}


def set_defaults(client, **fields):
    return client.expect(200, "PATCH", DEFAULTS, fields)


@pytest.fixture
def operator(cloud):
    cloud.operator.create(POLICIES, name="gold", qos={"bytes_per_second": {"limit": 50 * MIB}})
    return cloud.operator


def test_at_first_none_is_set(operator):
    assert operator.get(DEFAULTS) == NONE | {"effective_qos": {}}
    assert settings_of(operator.create(TENANTS, name="new")) == NONE


def test_a_patch_merges_null_removes_and_all_survives_a_restart(cloud, operator):
    defaults = set_defaults(operator, **ALL)
    assert settings_of(defaults) == ALL
    assert set(defaults["effective_qos"]) == {"weight", "iops", "bytes_per_second"}
    cloud.api.restart()
    assert set_defaults(operator) == operator.get(DEFAULTS) == defaults
    changed = set_defaults(operator, quota={"volumes": None, "sessions": 0}, qos={"iops": None})
    assert settings_of(changed) == ALL | {"quota": QUOTA | {"volumes": None, "sessions": 0},
                                          "qos": {"weight": 2}}
    assert settings_of(set_defaults(operator, **dict.fromkeys(ALL))) == NONE


@pytest.mark.parametrize("named, differences", [
    ({}, {}),
    ({"quota": {}, "qos": {}}, {}),
    ({"quota": {"volumes": 9, "sessions": None}},
     {"quota": QUOTA | {"volumes": 9, "sessions": None}}),
    ({"qos": {"weight": None, "iops": {"limit": 200}}},
     {"qos": {"iops": {"limit": 200, "burst": 300}}}),
    ({"qos_policy": "silver"}, {"qos_policy": "silver"}),
    (dict.fromkeys(ALL), NONE)])
def test_a_new_tenant_gets_what_its_request_does_not_name(operator, named, differences):
    operator.create(POLICIES, name="silver")
    set_defaults(operator, **ALL)
    assert settings_of(operator.create(TENANTS, name="new", **named)) == ALL | differences


def test_the_copy_is_enforced_and_tenants_that_exist_do_not_change(rig):
    old = rig.operator.get(TENANT)
    set_defaults(rig.operator, quota={"volumes": 1, "sessions": 4}, qos=QOS)
    new = rig.operator.create(TENANTS, name="new")
    set_defaults(rig.operator, quota=None, qos=None)
    assert rig.operator.items(TENANTS) == [old, new]
    sent = rig.node.settings[new["id"]]
    assert (sent["qos"], sent["quota"]["sessions"]) == (QOS, 4)
    rig.add_volume(tenant="new")
    assert rig.operator.request("POST", f"{TENANTS}/new/volumes", {
        "name": "more", "size_bytes": MIB}).body["code"] == "quota_exceeded"


@pytest.mark.invariant(8)
def test_a_repeated_create_means_what_it_meant_the_first_time(operator):
    # The burst is valid only beside the limit of the first defaults.
    requests = [{"name": "plain"}, {"name": "bursting", "qos": {"iops": {"burst": 900}}},
                {"name": "free", "quota": None}]
    set_defaults(operator, **ALL)
    created = [operator.create(TENANTS, **each) for each in requests]
    requests.append({"name": "acme"})
    created.append(operator.get(TENANT))
    for change in [{}, {"quota": {"volumes": 8}, "qos": {"iops": {"limit": 999, "burst": None}}},
                   dict.fromkeys(ALL)]:
        set_defaults(operator, **change)
        assert [operator.expect(200, "POST", TENANTS, each) for each in requests] == created
        for other in [{"name": "plain", "quota": {"volumes": 8}}, {"name": "plain", "qos": None},
                      {"name": "bursting"}, {"name": "free"}, {"name": "acme", **ALL}]:
            operator.refused(409, "name_taken", "POST", TENANTS, other)
    assert operator.expect(200, "POST", TENANTS, {"name": "plain", **ALL}) == created[0]


def test_a_repeat_outlives_the_name_of_the_default_policy_and_the_policy_itself(operator):
    set_defaults(operator, qos_policy="gold")
    operator.create(TENANTS, name="new")
    operator.expect(200, "PATCH", f"{POLICIES}/gold", {"name": "golden"})
    operator.create(POLICIES, name="gold")
    assert operator.get(DEFAULTS)["qos_policy"] == "golden"
    assert operator.expect(200, "POST", TENANTS, {"name": "new"})["qos_policy"] == "golden"
    for route in (DEFAULTS, f"{TENANTS}/new"):
        operator.expect(200, "PATCH", route, {"qos_policy": None})
    operator.delete(f"{POLICIES}/golden")
    assert operator.expect(200, "POST", TENANTS, {"name": "new"})["qos_policy"] is None


def test_a_name_that_is_used_again_gets_the_present_defaults(operator):
    for volumes in (1, 2):
        set_defaults(operator, quota={"volumes": volumes})
        assert operator.create(TENANTS, name="new")["quota"]["volumes"] == volumes
        operator.delete(f"{TENANTS}/new")


@pytest.mark.invariant(8)
def test_a_repeat_succeeds_only_once_the_node_has_the_default_limits(rig):
    set_defaults(rig.operator, qos=QOS)
    fault = rig.node.fail("create tenants", "store_failed")
    for _ in range(2):
        assert rig.operator.request("POST", TENANTS, {"name": "new"}).status >= 500
    fault.clear()
    tenant = rig.operator.expect(200, "POST", TENANTS, {"name": "new"})
    assert rig.node.settings[tenant["id"]]["qos"] == QOS


def test_the_largest_settings_fit(operator):
    def meter(most, kinds):
        return {"burst_seconds": 86400} | dict.fromkeys(
            ["max", *kinds, *(f"{kind}_per_gib" for kind in kinds)], most)

    operator.expect(200, "PATCH", POOL, {"capacity": {"iops": 10**7, "bytes_per_second": 2**40}})
    largest = ALL | {"quota": dict.fromkeys(QUOTA, 2**62), "qos": {
        lane + unit: meter(most, ["limit", "burst"] + ["reservation"] * (not lane))
        for lane in ("", "read_", "write_")
        for unit, most in [("iops", 10**7), ("bytes_per_second", 2**40)]}}
    set_defaults(operator, **largest)
    assert settings_of(operator.create(TENANTS, name="new")) == largest


def test_what_no_tenant_could_have_is_refused_and_changes_nothing(operator):
    operator.expect(200, "PATCH", POOL, {"capacity": {"iops": 1000}})
    operator.create(POLICIES, name="scaled", qos={"iops": {"limit_per_gib": 3}})
    before = set_defaults(operator, quota={"volumes": 5})
    for fields, code, cause in [
        ({"quota": {"volumes": -1}}, "invalid_request", "'quota.volumes'"),
        ({"name": "x"}, "invalid_request", "'name' is unknown"),
        ({"qos": {"iops": {"burst": 5}}}, "invalid_request", "needs a 'limit'"),
        ({"qos_policy": "tin"}, "not_found", "'tin' does not exist"),
        ({"qos_policy": "scaled"}, "qos_unenforceable", "needs the quota 'capacity_bytes'"),
        ({"qos": {"iops": {"limit": 5, "reservation": 6}}}, "qos_unenforceable", "limits allow 5"),
        ({"qos": {"bytes_per_second": {"reservation": MIB}}}, "qos_unenforceable", "a capacity"),
        ({"qos": {"iops": {"reservation": 1500}}}, "reservation_exceeded", "150%"),
    ]:
        problem = operator.request("PATCH", DEFAULTS, {"quota": {"volumes": 6}} | fields).body
        assert problem["code"] == code and cause in problem["detail"], fields
    assert operator.get(DEFAULTS) == before


def test_their_policy_and_their_pool_stay_fit_for_them(operator):
    operator.expect(200, "PATCH", POOL, {"capacity": {"iops": 1000}})
    set_defaults(operator, qos_policy="gold", qos={"iops": {"reservation": 600}})
    assert operator.get(POOL)["reserved_percent"] == 0
    for code, *request in [
        ("in_use", "DELETE", f"{POLICIES}/gold"),
        ("qos_unenforceable", "PATCH", f"{POLICIES}/gold",
         {"qos": {"read_iops": {"limit_per_gib": 3}}}),
        ("qos_unenforceable", "PATCH", POOL, {"capacity": None}),
        ("reservation_exceeded", "PATCH", POOL, {"capacity": {"iops": 500}}),
    ]:
        problem = operator.request(*request).body
        assert problem["code"] == code and "tenant defaults" in problem["detail"], request
    set_defaults(operator, qos_policy=None, qos=None)
    operator.delete(f"{POLICIES}/gold")
    operator.expect(200, "PATCH", POOL, {"capacity": None})


def test_a_create_that_clashes_with_the_defaults_is_told_of_them(operator):
    def detail(**fields):
        response = operator.request("POST", TENANTS, {"name": "second"} | fields)
        assert response.status // 100 == 4
        return response.body["detail"]

    operator.expect(200, "PATCH", POOL, {"capacity": {"iops": 1000}})
    set_defaults(operator, qos={"iops": {"reservation": 600, "limit": 700, "burst": 800}})
    operator.create(TENANTS, name="first")
    assert "120%" in detail() and "tenant defaults" in detail()
    assert "tenant defaults" in detail(qos={"iops": {"limit": 900}})
    assert "tenant defaults" not in detail(qos={"iops": {"limit": "high"}})
    assert "'name'" in detail(name=None)
    operator.create(TENANTS, name="second", qos={"iops": {"reservation": None}})


def test_a_change_needs_the_present_etag_and_is_audited(operator):
    tag = {"If-Match": operator.request("GET", DEFAULTS).headers["ETag"]}
    change = {"quota": {"volumes": 5}}
    changed = operator.request("PATCH", DEFAULTS, change, tag)
    assert changed.headers["ETag"] == operator.request("GET", DEFAULTS).headers["ETag"]
    operator.refused(412, "precondition_failed", "PATCH", DEFAULTS, {"quota": None}, tag)
    assert operator.get(DEFAULTS) == changed.body
    assert [(each["outcome"], each["body"]) for each in operator.items("/v1/audit")
            if each["action"] == f"PATCH {DEFAULTS}"] == [("done", change), ("refused", None)]
