"""A tenant's quotas and QoS limits, over several nodes."""

import contextlib
import json

import nbd

from api.cloud import TENANT
from harness.daemons import wait_until
from harness.load import VerifiedLoad
from harness.threads import at_once


def try_connect(export):
    with contextlib.suppress(nbd.Error):
        return export.connect()


def parts(fleet):
    """What each node has been told of the limit on IOPS, in millionths."""
    told = dict(fleet.sql("SELECT node_id, share FROM shares WHERE share IS NOT NULL"))
    return [json.loads(told[node.id])["qos"]["iops"] for node in fleet.nodes]


def exports_on_all(fleet, each=1, **settings):
    fleet.tenant("acme")
    fleet.operator.expect(200, "PATCH", TENANT, settings)
    return [fleet.volume_on(node, f"{node.label}-{i}").export()
            for i in range(each) for node in fleet.nodes]


def test_the_quota_of_sessions_is_exact_and_follows_the_clients(fleet):
    fleet.add_nodes(3)
    exports = exports_on_all(fleet, 3, quota={"sessions": 4})
    connected = {}

    def fill():
        waiting = [export for export in exports if export not in connected]
        connected.update({export: handle for export, handle
                          in zip(waiting, at_once(try_connect, waiting)) if handle})
        assert len(connected) <= 4
        return len(connected) == 4

    for _ in range(3):
        wait_until(fill, "four sessions")
        fill()
        export, handle = connected.popitem()
        handle.shutdown()
        exports.remove(export)
    for handle in connected.values():
        handle.shutdown()
    wait_until(lambda: try_connect(exports[0]), "room on any node")


def test_a_client_gets_in_at_once_after_its_attach(fleet):
    fleet.add_nodes(3)
    fleet.tenant("acme")
    fleet.operator.expect(200, "PATCH", TENANT, {"quota": {"sessions": 3}})
    handles = [fleet.volume_on(node, node.label).export().connect() for node in fleet.nodes]
    assert not try_connect(fleet.volume_on(fleet.nodes[0], "fourth").export())
    assert fleet.operator.get(f"{TENANT}/usage")["sessions"] == len(handles)


def test_a_new_quota_counts_what_is_connected_already(fleet):
    fleet.add_nodes(2)
    *first, last = exports_on_all(fleet, 2)
    handles = [export.connect() for export in first]
    fleet.operator.expect(200, "PATCH", TENANT, {"quota": {"sessions": 3}})
    assert not try_connect(last)
    fleet.operator.expect(200, "PATCH", TENANT, {"quota": {"sessions": 4}})
    handles.append(last.connect())


def test_what_a_cut_off_node_may_grant_is_given_to_no_other(wary_fleet):
    fleet = wary_fleet
    near, far = fleet.add_nodes(2)
    relay = far.add_relay()
    here, there = exports_on_all(fleet, quota={"sessions": 2})
    relay.cut()
    far.await_health("unreachable")
    another = fleet.volume_on(near, "another").export()
    handles = [try_connect(export) for export in (here, another, there)]
    assert [bool(handle) for handle in handles] == [True, False, True]
    handles[2].shutdown()
    relay.mend()
    wait_until(lambda: try_connect(another), "the far node's share")


def test_a_limit_follows_the_load_and_outlasts_the_api(fleet):
    fleet.add_nodes(3)
    a, b, c = exports_on_all(fleet, qos={"iops": {"limit": 100}})

    def await_parts(*percents):
        wait_until(lambda: all(has >= wants * 10000 for has, wants in zip(parts(fleet), percents)),
                   percents)
        assert sum(parts(fleet)) <= 1000000

    def stored_parts():
        return [node.stored_share()["qos"]["iops"] for node in fleet.nodes]

    def stop_api_while_c_has_most():
        """A slow second of the load moves the shares again."""
        await_parts(0, 0, 90)
        fleet.await_reconciler()
        fleet.api.stop()
        if stored_parts()[2] >= 900000:
            return True
        fleet.api.start()
        return False

    with VerifiedLoad(a):
        await_parts(90, 0, 0)
        with VerifiedLoad(b):
            await_parts(45, 45, 0)
    with VerifiedLoad(c):
        wait_until(stop_api_while_c_has_most, "the last shares")
    for node in fleet.nodes:
        node.restart()
    assert [part >= 900000 for part in stored_parts()] == [False, False, True]

    fleet.api.start()
    fleet.operator.expect(200, "PATCH", TENANT, {"qos": None})
    assert [node.stored_share() for node in fleet.nodes] == [None] * 3
