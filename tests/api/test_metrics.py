"""The metrics, and the rules, dashboard and manual that name them."""

import calendar
import contextlib
import json
import re
import shutil
import time

import nbd
import pytest
import yaml

from api import contract
from api.cloud import MIB, TENANT, VOLUMES, Cloud
from api.fake_node import TCP_LISTENER, FakeNode
from api.monitoring import SHIPPED, Scrape, promtool
from harness import certificates
from harness.daemons import Api, wait_until
from harness.service import Service
from harness.threads import in_background

BLOCK = 4096
MANUAL = contract.ROOT / "docs/monitoring.md"
RULE_TESTS = contract.ROOT / "tests/api/alerts_test.yml"


@pytest.fixture
def service(folder):
    """It has a certificate, although it listens on a Unix socket only."""
    chain, key = certificates.make(folder, "server", 'expiration_date = "2099-01-02 03:04:05 UTC"')
    service = Service(folder, folder / "pool", (), ["--nbd", f"unix:{folder}/nbd.sock"],
                      observer=contract.check)
    service.api.command += ["--tls-cert", str(chain), "--tls-key", str(key)]
    with service:
        yield service


def do_io(export, reads=0, writes=0):
    handle = export.connect()
    for i in range(writes):
        handle.pwrite(b"w" * 2 * BLOCK, i * 2 * BLOCK)
    for i in range(reads):
        handle.pread(BLOCK, i * BLOCK)
    handle.shutdown()


def scrape_after(client, operations):
    """The node may count an IO just after it has answered it."""
    def attempt():
        scrape = Scrape(client)
        counted = sum(count for _, count in scrape.select("berth_tenant_operations_total"))
        return counted >= operations and scrape
    return wait_until(attempt, "the IO to be counted")


def refuse_a_connection(service, export):
    service.operator.expect(200, "PATCH", TENANT, {"quota": {"sessions": 0}})
    with pytest.raises(nbd.Error):
        export.connect()


@pytest.fixture
def full_scrape(service, folder):
    """One in which every metric has a sample. Only a fake node has paths here."""
    (folder / "fake").mkdir()
    with FakeNode(folder / "fake") as node, Api(folder / "fake", node.socket) as api:
        node.nvme_tcp = [TCP_LISTENER]
        paths = re.findall(r"^.*berth_\w+_path_up.*\n", Scrape(api.operator()).text, re.MULTILINE)
    volume = service.volume()
    do_io(volume.export(), reads=1, writes=1)
    refuse_a_connection(service, volume.export(mode="ro"))
    scrape_after(service.operator, 2)
    return Scrape(service.operator, "".join(paths))


def alerts():
    groups = yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


def dashboard():
    return json.loads((SHIPPED / "dashboard.json").read_text())


def dashboard_queries():
    return [target["expr"] for panel in dashboard()["panels"] if panel["type"] != "row"
            for target in panel["targets"]]


def metrics_in(text):
    return set(re.findall(r"\bberth_\w+", text))


def test_promtool_accepts_a_scrape(service, full_scrape):
    assert promtool("check", "metrics", text=full_scrape.text) == ""
    headers = service.operator.request("GET", "/metrics").headers
    assert headers["Content-Type"] == "text/plain; version=0.0.4"


def test_rules_dashboard_and_manual_name_what_a_scrape_has(full_scrape):
    names = {name for name, _ in full_scrape.samples}
    for file in (SHIPPED / "alerts.yml", SHIPPED / "dashboard.json", RULE_TESTS):
        assert metrics_in(file.read_text()) <= names, file
    assert metrics_in(MANUAL.read_text()) <= names | set(full_scrape.types)

    declared = re.findall(r'{"(berth_\w+)", "', (contract.ROOT / "api/rest/metrics.c").read_text())
    rows = [line for line in MANUAL.read_text().splitlines() if line.startswith("| `berth_")]
    listed = metrics_in(" ".join(row.split("|")[1] for row in rows))
    assert set(declared) == set(full_scrape.types) == listed

    for query in dashboard_queries() + [rule["expr"] for rule in alerts()]:
        for name, selector in re.findall(r"(berth_\w+){([^}]*)}", query):
            labels = re.findall(r'(\w+)(=~|!~|=)"([^"]*)"', selector)
            found = full_scrape.select(name, **{key: value for key, how, value in labels
                                                if how == "="})
            assert found and {key for key, _, _ in labels} <= set(found[0][0]), query


def test_io_is_counted_by_tenant_volume_and_direction(service):
    do_io(service.volume("a").export(), reads=5, writes=3)
    do_io(service.volume("b").export(), reads=2)
    do_io(service.volume("a", tenant="other").export(), writes=7)
    service.volume("unattached")
    scrape = scrape_after(service.operator, 17)

    for kind, labels, reads, writes in (
            ("tenant", {"tenant": "acme"}, 7, 3),
            ("tenant", {"tenant": "other"}, 0, 7),
            ("volume", {"tenant": "acme", "volume": "a"}, 5, 3),
            ("volume", {"tenant": "acme", "volume": "b"}, 2, 0),
            ("volume", {"tenant": "other", "volume": "a"}, 0, 7)):
        for direction, count, size in (("read", reads, BLOCK), ("write", writes, 2 * BLOCK)):
            labels["direction"] = direction
            assert scrape.value(f"berth_{kind}_operations_total", **labels) == count
            assert scrape.value(f"berth_{kind}_bytes_total", **labels) == count * size
            assert scrape.value(f"berth_{kind}_throttled_seconds_total", **labels) == 0
            if kind == "tenant":
                buckets = scrape.buckets("berth_tenant_latency_seconds", **labels)
                assert list(buckets)[:-1] == [(8192 << i) / 1e9 for i in range(24)]
                assert buckets[float("inf")] == count
    assert "unattached" not in scrape.text


def test_a_tenants_counters_outlast_its_attachments(service):
    volume = service.volume()
    export = volume.export()
    do_io(export, reads=4)
    export.detach()
    scrape = Scrape(service.operator)
    assert scrape.value("berth_tenant_operations_total", direction="read") == 4
    assert scrape.value("berth_tenant_latency_seconds_count", direction="read") == 4
    assert scrape.select("berth_volume_operations_total") == []


def test_the_wait_for_qos_is_counted_and_is_part_of_the_latency(service):
    volume = service.volume(qos={"iops": {"limit": 20}})
    handle, started = volume.export().connect(), time.monotonic()
    for _ in range(20):
        handle.aio_pread(nbd.Buffer(BLOCK), 0)
    while handle.aio_in_flight():
        handle.poll(-1)
    scrape = scrape_after(service.operator, 20)

    waited = scrape.value("berth_tenant_throttled_seconds_total", direction="read")
    assert waited == scrape.value("berth_volume_throttled_seconds_total", direction="read")
    assert waited == volume.io()["read"]["total"]["throttled_us"] / 1e6
    latency = scrape.value("berth_tenant_latency_seconds_sum", direction="read")
    assert 1 < waited <= latency < 20 * (time.monotonic() - started)
    assert scrape.buckets("berth_tenant_latency_seconds", direction="read")[0.134217728] < 20


def test_quotas_their_use_and_the_last_refusal(service):
    volume = service.volume(size=8 * MIB)
    service.operator.expect(200, "PATCH", TENANT, {"quota": {"capacity_bytes": 2**50 + 1}})
    service.operator.create(f"{volume.route}/snapshots", name="then")
    with contextlib.ExitStack() as stack:
        stack.callback(volume.export().connect().shutdown)
        assert not Scrape(service.operator).select("berth_tenant_last_refusal_timestamp_seconds")
        before = int(time.time()) - 1
        refuse_a_connection(service, volume.export(mode="ro"))
        scrape = Scrape(service.operator)

    def by_quota(name):
        return {labels["quota"]: value for labels, value in scrape.select(name, tenant="acme")}

    assert by_quota("berth_tenant_quota") == {"capacity_bytes": 2**50 + 1, "sessions": 0}
    assert by_quota("berth_tenant_used") == {
        "capacity_bytes": 16 * MIB, "volumes": 1, "snapshots": 1, "sessions": 1,
        "queue_pairs": 0, "memory_regions": 0, "pinned_bytes": 0}
    refused = scrape.value("berth_tenant_last_refusal_timestamp_seconds", quota="sessions")
    assert before <= refused <= time.time()


def test_the_certificates_expiry(service):
    expiry = Scrape(service.operator).value("berth_api_certificate_expiry_timestamp_seconds")
    assert expiry == calendar.timegm((2099, 1, 2, 3, 4, 5))


def test_requests_are_counted_by_route_and_failures_from_zero(cloud):
    labels = {"method": "GET", "route": "/v1/tenants/{tenant}/volumes/{volume}"}

    def by_status():
        found = Scrape(cloud.operator).select("berth_api_requests_total", **labels)
        return {int(own["status"]): count for own, count in found}

    assert by_status() == {500: 0, 503: 0, 507: 0}
    cloud.add_volume()
    for name in ("disk", "disk", "missing-1", "missing-2", "missing-3"):
        cloud.admin.request("GET", f"{VOLUMES}/{name}")
    cloud.admin.with_token("wrong").request("GET", f"{VOLUMES}/disk")
    cloud.admin.request("GET", "/missing-4")
    assert by_status() == {200: 2, 401: 1, 404: 3, 500: 0, 503: 0, 507: 0}
    scrape = Scrape(cloud.operator)
    assert scrape.buckets("berth_api_request_duration_seconds", **labels)[float("inf")] == 6
    assert "missing" not in scrape.text and "certificate" not in scrape.text


class AilingNode(FakeNode):
    def __init__(self, folder):
        super().__init__(folder)
        self.failed, self.activity = [], []

    def status(self):
        status = super().status()
        status["pools"][0] |= {"full": bool(self.failed)}
        return status | {"ailing_volumes": dict.fromkeys(self.failed, "failed")}

    def serve(self, method, path, text):
        if not path.startswith("/v1/activity"):
            return super().serve(method, path, text)
        size, after = re.search(r"size=(\d+)&after=(\w*)", path).groups()
        rest = [{"id": each} for each in sorted(self.activity) if each > after]
        return {"items": rest[:int(size)], "more": len(rest) > int(size)}


@pytest.fixture
def ailing(folder):
    with AilingNode(folder) as node, Api(folder, node.socket) as api:
        yield Cloud(api, node)


def test_pools_and_failed_volumes(ailing):
    volume = ailing.add_volume(size_bytes=3 * MIB)
    for ailing.node.failed in ([], [volume["id"]]):
        scrape = Scrape(ailing.operator)
        assert [scrape.value(f"berth_pool_{name}", node=ailing.node.id, pool="default")
                for name in ("size_bytes", "free_bytes", "provisioned_bytes", "full")] == [
            1 << 40, 1 << 39, 3 * MIB, len(ailing.node.failed)]
        assert scrape.value("berth_failed_volumes") == len(ailing.node.failed)


def test_only_so_many_volumes_have_series(ailing):
    first = ailing.add_volume()
    columns = "kind, tenant_id, node_id, pool, size_bytes, thick, state, created_at, qos, labels"
    ailing.sql(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)"
        f" INSERT INTO volumes (id, name, {columns})"
        f" SELECT 'vol_0000000000000000000' || (10000 + i), CASE WHEN i > 2 THEN 'v' || i END,"
        f" {columns} FROM volumes, n")
    ailing.node.activity = [first["tenant_id"], *(f"vol_{i + 10001:024}" for i in range(10000))]
    for is_complete in (True, False):
        scrape = Scrape(ailing.operator)
        assert scrape.value("berth_io_metrics_complete") == is_complete
        assert len(scrape.select("berth_volume_bytes_total", direction="read")) == 10000
        assert scrape.select("berth_volume_bytes_total", volume=f"vol_{10001:024}")
        assert scrape.select("berth_tenant_bytes_total", tenant="acme")
        ailing.node.activity.append(first["id"])


def test_a_node_that_withholds_its_io_makes_the_scrape_incomplete(rig):
    scrape = Scrape(rig.operator)
    assert (scrape.value("berth_node_up"), scrape.value("berth_io_metrics_complete")) == (1, 0)


def test_the_oldest_unconfirmed_change_stays_while_others_pass(ailing):
    def changes():
        scrape = Scrape(ailing.operator)
        return (scrape.value("berth_unconfirmed_changes"),
                scrape.value("berth_oldest_unconfirmed_change"))

    ailing.add_volume()
    assert changes() == (0, 0)
    fault = ailing.node.fail("delete volumes", "store_failed")
    ailing.admin.refused(503, "node_failed", "DELETE", f"{VOLUMES}/disk")
    count, oldest = changes()
    assert count == 1 and oldest > 0

    ailing.add_volume("passes")
    tries = ailing.node.steps.count("delete volumes")
    wait_until(lambda: ailing.node.steps.count("delete volumes") > tries, "the reconciler")
    hold = ailing.node.fail("create volumes", "hold")
    create = in_background(ailing.add_volume, "held")
    hold.wait()
    assert changes() == (2, oldest)

    hold.clear()
    fault.clear()
    create.result()
    wait_until(lambda: changes() == (0, 0), "the confirmations")


def test_a_scrape_goes_on_without_the_node(service):
    do_io(service.volume().export(), reads=1)
    before = scrape_after(service.operator, 1)
    service.blockd.stop()
    during = Scrape(service.operator)
    service.blockd.start()
    after = Scrape(service.operator)

    for name in ("berth_node_up", "berth_io_metrics_complete"):
        assert [scrape.value(name) for scrape in (before, during, after)] == [1, 0, 1]
    assert promtool("check", "metrics", text=during.text) == ""
    assert during.value("berth_catalog_mismatch") == 0
    assert during.value("berth_pool_size_bytes") == before.value("berth_pool_size_bytes")
    assert during.value("berth_tenant_used", quota="volumes") == 1
    assert during.select("berth_tenant_operations_total") == []


def test_an_outdated_catalog_is_reported_with_and_without_the_node(cloud):
    old = cloud.api.catalog.save()
    cloud.add_volume()
    assert Scrape(cloud.operator).value("berth_catalog_mismatch") == 0
    cloud.api.stop()
    cloud.api.catalog.put_back(old)
    cloud.api.start()
    assert Scrape(cloud.operator).value("berth_catalog_mismatch") == 1
    cloud.node.stop()
    assert Scrape(cloud.operator).value("berth_catalog_mismatch") == 1


def test_only_operators_and_monitors_scrape(cloud):
    issued = cloud.operator.create("/v1/tokens", role="monitor")
    monitor = cloud.operator.with_token(issued["token"])
    assert Scrape(monitor).value("berth_build_info") == 1
    monitor.refused(403, "forbidden", "POST", "/v1/tenants", {"name": "mine"})

    cloud.operator.create("/v1/hosts", name="one")
    reader = monitor.with_token(cloud.operator.create(f"{TENANT}/tokens", role="reader")["token"])
    for client in (cloud.admin, reader, cloud.client_for("/v1/hosts/one")):
        client.refused(403, "forbidden", "GET", "/metrics")
    cloud.operator.delete(f"/v1/tokens/{issued['id']}")
    for client in (monitor, monitor.with_token(None)):
        client.refused(401, "unauthenticated", "GET", "/metrics")


def test_promtool_accepts_the_configuration_and_its_rules(folder):
    shutil.copytree(SHIPPED, folder, dirs_exist_ok=True)
    (folder / "berth.token").write_text("token\n")
    certificates.make(folder, "berth-ca")
    found = f"SUCCESS: {len(alerts())} rules found"
    assert found in promtool("check", "config", "--lint-fatal", folder / "prometheus.yml")
    assert found in promtool("check", "rules", "--lint-fatal", SHIPPED / "alerts.yml")


def test_each_alert_fires_and_is_in_the_manual():
    assert "SUCCESS" in promtool("test", "rules", RULE_TESTS)
    fired = {check["alertname"] for test in yaml.safe_load(RULE_TESTS.read_text())["tests"]
             for check in test["alert_rule_test"] if check.get("exp_alerts")}
    listed = set(re.findall(r"^\| `(Berth\w+)`", MANUAL.read_text(), re.MULTILINE))
    assert {rule["alert"] for rule in alerts()} == fired == listed


def test_the_dashboards_queries_parse(folder):
    queries = [query.replace("$__rate_interval", "2m").replace("$tenant", ".+")
               for query in dashboard_queries()]
    assert not [query for query in queries if "$" in query]
    rules = [{"record": f"panel:query{i}", "expr": query} for i, query in enumerate(queries)]
    (folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    assert f"SUCCESS: {len(rules)} rules" in promtool("check", "rules", folder / "rules.yml")


def test_the_dashboards_panels_do_not_overlap_and_use_its_data_source():
    panels = dashboard()["panels"]
    assert [each["name"] for each in dashboard()["templating"]["list"]] == ["datasource", "tenant"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    assert {panel["datasource"]["uid"] for panel in panels if panel["type"] != "row"} == {
        "${datasource}"}
    cells = [(place["x"] + x, place["y"] + y) for place in (each["gridPos"] for each in panels)
             for x in range(place["w"]) for y in range(place["h"])]
    assert len(set(cells)) == len(cells) and max(cells)[0] < 24
