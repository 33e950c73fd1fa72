"""Reads run beside changes, and never take the lock that changes share."""

import itertools

from api.cloud import SESSIONS, TENANT, VOLUMES, path_of
from harness.threads import at_once, in_background

DISK = f"{VOLUMES}/disk"


def test_reads_are_answered_while_a_change_waits_for_the_lock(rig):
    rig.add_volume()
    attachment = rig.attach()
    host = rig.client_for("/v1/hosts/one")
    reads = [(rig.admin, route) for route in (TENANT, VOLUMES, DISK, SESSIONS, f"{TENANT}/audit")]
    reads += [(host, "/v1/hosts/one/attachments"), (host, path_of(attachment)),
              (rig.operator.with_token(None), "/readyz")]

    with rig.api.catalog.locked():
        change = in_background(rig.operator.request, "POST", "/v1/hosts", {"name": "late"})
        assert set(at_once(lambda read: read[0].request("GET", read[1]).status, reads)) == {200}
        assert [item["name"] for item in rig.operator.items("/v1/hosts")] == ["one"]
        assert not change.done()
    assert change.result().status == 201


def test_requests_without_a_valid_token_are_answered_at_once_and_audited_later(rig):
    with rig.api.catalog.locked():
        for token, method in itertools.product((None, "wrong"), ("GET", "DELETE")):
            rig.operator.with_token(token).refused(401, "unauthenticated", method, DISK)
        trail = in_background(rig.operator.items, "/v1/audit?outcome=refused")
    assert [event["status"] for event in trail.result()] == [401] * 4


def test_a_page_of_volumes_has_the_attachments_of_each(rig):
    attached = {"a": ["one"], "b": [], "c": ["one", "two"], "d": ["two"]}
    rig.add_tenant("other")
    rig.add_volume("b", tenant="other")
    rig.attach("b", tenant="other")
    for name, hosts in attached.items():
        rig.add_volume(name)
        for host in hosts:
            rig.attach(name, host, mode="ro")

    page = rig.admin.get(f"{VOLUMES}?page_size=3")
    rest = rig.admin.get(f"{VOLUMES}?page_token={page['next_page_token']}")
    assert {item["name"]: sorted(each["host"] for each in item["attachments"])
            for item in page["items"] + rest["items"]} == attached
