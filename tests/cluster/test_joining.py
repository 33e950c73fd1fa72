"""Joining nodes, and the TLS between them and berth-api."""

import shutil
import socket
import ssl
import subprocess

import pytest

from api import contract
from api.cloud import VOLUMES
from cluster.simulated import SimulatedNodes
from harness.daemons import Api, free_port, wait_until
from harness.fleet import Fleet, Node
from harness.load import VerifiedLoad
from harness.postgres import shared_server
from harness.service import MIB, Service


def ask_over_tls(port, key_file):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if key_file:
        context.load_cert_chain(key_file)
    with context.wrap_socket(socket.create_connection(("127.0.0.1", port))) as connection:
        connection.sendall(b"GET /v1/node HTTP/1.0\r\n\r\n")
        return connection.recv(12) or pytest.fail("closed")


def test_a_node_joins_with_one_command_and_stays_through_restarts(fleet):
    fleet.operator.refused(503, "node_unavailable", "GET", "/readyz")
    node = fleet.add_node("--zone", "east")
    assert fleet.operator.get("/readyz") == {"ready": True}
    shown = node.show()
    assert [shown[key] for key in ("name", "zone", "state", "health", "protocol", "address")] == [
        "n1", "east", "active", "ok", 2, f"127.0.0.1:{node.port}"]
    assert [(pool["node_id"], pool["zone"], pool["type"])
            for pool in fleet.operator.items("/v1/pools")] == [(node.id, "east", "files")]
    assert node.join().returncode == 0
    assert node.show() == shown
    node.restart()
    fleet.api.restart()
    with VerifiedLoad(fleet.volume().export()):
        assert node.show()["volumes"] == 1


def test_a_join_token_does_nothing_else_and_expires(fleet):
    issued = fleet.operator.create("/v1/tokens", role="join")
    assert issued["expires_at"]
    fleet.operator.with_token(issued["token"]).refused(403, "forbidden", "GET", "/v1/nodes")
    with Node(fleet, "late", (), ()) as node:
        fleet.operator.delete(f"/v1/tokens/{issued['id']}")
        assert "revoked" in node.join(token=issued["token"]).stderr
    assert fleet.operator.items("/v1/nodes") == []


def test_each_side_talks_only_to_the_key_that_it_knows(fleet, folder):
    node, other = fleet.add_nodes(2)
    own_key = fleet.api.state_dir / "cluster.pem"
    assert own_key.stat().st_mode & 0o777 == 0o600
    assert own_key.read_text().splitlines()[-2].encode() not in fleet.api.catalog.stored_bytes()
    assert ask_over_tls(node.port, own_key).endswith(b" 200")
    with Fleet(folder / "rival") as rival:
        rival.operator.expect(200, "POST", "/v1/join-offers")
        for key in (None, rival.api.state_dir / "cluster.pem"):
            with pytest.raises((OSError, pytest.fail.Exception)):
                ask_over_tls(node.port, key)

    claim = {"id": node.id, "name": "n1", "address": f"127.0.0.1:{other.port}"}
    fleet.operator.refused(409, "name_taken", "POST", "/v1/nodes",
                           claim | {"pin": other.status()["pin"]})
    fleet.operator.refused(503, "node_unavailable", "POST", "/v1/nodes",
                           claim | {"pin": node.status()["pin"]})
    assert "public key does not match" in fleet.api.log()
    assert node.show()["address"] == f"127.0.0.1:{node.port}"


def test_a_node_of_another_catalog_is_left_as_it_is(fleet, folder):
    node = fleet.add_node()
    fleet.volume()
    with Fleet(folder / "rival") as node.fleet:
        assert "belongs to another catalog" in node.join().stderr
    fleet.volume("second")


def test_a_single_server_grows_into_a_cluster_under_load(folder):
    with Service(folder, None, (), ["--nbd", f"127.0.0.1:{free_port()}"],
                 observer=contract.check) as service:
        service.tenant("acme")
        service.operator.expect(200, "PATCH", "/v1/tenants/acme", {"quota": {"sessions": 2}})
        with VerifiedLoad(service.volume().export()), Node(service, "far", (), ()) as far:
            assert far.join().returncode == 0
            assert [node["health"] for node in service.operator.items("/v1/nodes")] == ["ok", "ok"]
            service.operator.create(VOLUMES, name="there", size_bytes=MIB, node="far")
            service.operator.create(f"{VOLUMES}/there/attachments", protocol="nbd")
            service.operator.expect(200, "PATCH", f"{VOLUMES}/disk", {"size_bytes": 128 * MIB})
            assert len(far.files()) == 1


def test_every_instance_needs_the_key_and_any_can_lead(folder):
    with Fleet(folder, contract.check, shared_server().new_catalog(), "8s") as fleet:
        node = fleet.add_node()
        twin = Api(folder / "twin", None, catalog=fleet.api.catalog,
                   arguments=["--node-timeout", "8s"])
        twin.state_dir.mkdir(parents=True)
        shutil.copy(fleet.api.token_file, twin.state_dir)
        refusal = subprocess.run(twin.command, capture_output=True, text=True)
        assert refusal.returncode == 1 and "copy it from another berth-api" in refusal.stderr
        shutil.copy(fleet.api.state_dir / "cluster.pem", twin.state_dir)
        with twin:
            fleet.api.kill()
            fleet.operator = twin.operator(contract.check)
            twin.await_log("is the leader")
            fleet.volume()
            node.kill()
            node.await_health("unreachable")


def test_nodes_of_other_releases_serve_if_they_share_a_protocol(fleet):
    fleet.tenant("acme")
    with SimulatedNodes(fleet) as simulated:
        newer = simulated.add(versions=(1, 7))
        assert fleet.operator.get(newer.route)["protocol"] == 2
        fleet.operator.create(VOLUMES, name="a", size_bytes=MIB)

        newer.versions = (6, 7)
        wait_until(lambda: fleet.operator.get(newer.route)["health"] == "incompatible", "the news")
        fleet.operator.refused(503, "node_unavailable", "DELETE", f"{VOLUMES}/a")
        assert "upgrade the older of the two" in fleet.api.log()
        with pytest.raises(AssertionError, match="not_supported"):
            simulated.add(versions=(6, 7))

        newer.versions = (1, 7)
        wait_until(lambda: not fleet.operator.items(VOLUMES), "the deletion")


def test_a_leader_that_reaches_no_node_steps_down(folder):
    with Fleet(folder, contract.check, shared_server().new_catalog(), "2s") as fleet:
        node = fleet.add_node()
        fleet.api.await_log("is the leader")
        shutil.copytree(fleet.api.state_dir, folder / "twin" / "api")
        with Api(folder / "twin", None, catalog=fleet.api.catalog) as twin:
            node.stop()
            twin.await_log("is the leader")
            node.start().await_health("ok")
