"""berth-blockd refuses to start, or goes without a pool, rather than serve the wrong thing."""

import contextlib
import sqlite3
import subprocess

import pytest

from harness.daemons import PATIENCE_SECONDS, Blockd, free_port
from harness.rest import Client, connect


def failure_of(command, status=1):
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == status
    [message] = result.stderr.splitlines()
    return message


@pytest.fixture
def stopped(folder):
    """A node that has one volume."""
    with Blockd(folder) as node:
        Client(node.address).expect(200, "PUT", "/v1/volumes/vol_" + "0" * 24, {
            "epoch": "epo_" + "0" * 24, "generation": 1, "horizon": 1, "pool": "default",
            "size_bytes": 4096})
    return node


def trouble_of(node):
    with node:
        pools = {pool["name"]: pool for pool in Client(node.address).get("/v1/node")["pools"]}
    assert pools["default"]["health"] == "missing" and pools["default"]["trouble"] in node.log()
    return pools["default"]["trouble"]


def test_a_pool_that_is_not_mounted(stopped):
    stopped.pool.rename(stopped.pool.with_name("elsewhere"))
    assert "is its filesystem mounted?" in trouble_of(stopped)
    assert not stopped.pool.exists()


def test_a_pool_that_was_left_out(stopped, folder):
    stopped.command[-1] = f"other={folder}/other"
    assert "pool default holds volumes" in trouble_of(stopped)


@pytest.mark.parametrize("marker, message", [
    ("Berth pool, format 2\n", "it has format 2"), ("", "damaged")])
def test_a_pool_of_another_format(stopped, folder, marker, message):
    (stopped.pool / "berth-pool").write_text(marker)
    assert message in trouble_of(stopped)
    assert message in failure_of(Blockd(folder / "new", pool=stopped.pool).command)
    assert (stopped.pool / "berth-pool").read_text() == marker


def test_a_newer_database(stopped):
    with contextlib.closing(sqlite3.connect(stopped.state_dir / "node.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "newer" in failure_of(stopped.command)


def test_a_second_server_on_the_same_state_or_pool(folder):
    with Blockd(folder) as first:
        assert "another berth-blockd" in failure_of(first.command)
        assert "in use" in failure_of(Blockd(folder / "second", pool=first.pool).command)


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_an_nbd_address_that_is_taken(folder, kind):
    address = f"127.0.0.1:{free_port()}" if kind == "tcp" else f"unix:{folder}/nbd.sock"
    with Blockd(folder, arguments=["--nbd", address]):
        second = Blockd(folder / "second", arguments=["--nbd", address])
        assert address.removeprefix("unix:") in failure_of(second.command)
        connect(address).close()


@pytest.mark.parametrize("words, message", [
    (["--rdma", "server:1234"], "--rdma: 'server:1234' is not like"),
    (["--rdma", "192.0.2.1,keys=often"], "keys=plain or keys=per-io"),
    (["--nbd", "unix:relative"], "unix:/a/full/path"),
    (["--nbd", "192.0.2.1,tls=optional"], "in the clear"),
    (["--nbd", "127.0.0.1,tls=off"], "tls=optional or tls=required"),
    (["--nbd-connections", "0"], "from 1 to 16384"),
    (["--pool", "other=/x,io=fast"], "io=direct or io=buffered"),
    (["--pool", "default=/x"], "two pools named default"),
    (["--pool", "/x"], "write NAME=DIR"),
    (["--queue-depth", "513"], "from 1 to 512"),
    (["--max-io-size", "1MiB"], "up to 508KiB"),
    (["--traffic-class", "256"], "from 0 to 255"),
    (["--ack-timeout", "0"], "from 1 to 31"),
    (["--workers"], "--workers needs a value"),
    (["--fast"], "--fast is not an option")])
def test_a_bad_option(folder, words, message):
    assert message in failure_of(Blockd(folder).command + words, status=2)
