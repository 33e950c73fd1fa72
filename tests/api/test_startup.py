"""Starting and stopping berth-api."""

import contextlib
import signal
import socket
import sqlite3
import stat
import subprocess

import pytest

from harness.catalog import SqliteCatalog
from harness.daemons import PATIENCE_SECONDS, Api, Blockd, free_port, program


def failure(command, status=1):
    """Returns the one error that the command dies with."""
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    [message] = [line for line in result.stderr.splitlines() if ": info: " not in line]
    assert result.returncode == status
    return message


def run_sql(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.fixture
def api(folder):
    """Not started, and without a node."""
    return Api(folder, folder / "blockd.sock")


def test_it_starts_before_its_node(folder):
    node = Blockd(folder)
    with Api(folder, node.socket, listen=f"127.0.0.1:{free_port()}") as api:
        operator = api.operator()
        operator.create("/v1/tenants", name="acme")
        operator.refused(503, "node_unavailable", "GET", "/readyz")
        with node:
            operator.get("/readyz")
        api.stop(signal.SIGINT)


def test_its_files_are_private_and_a_stale_socket_is_replaced(folder, api):
    with api:
        for path in [folder / "api.sock", *api.state_dir.iterdir()]:
            assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
        api.kill()
        api.start()
    assert not (folder / "api.sock").exists()


def test_removing_the_token_file_replaces_the_operators_token(api):
    with api:
        old = api.operator()
        api.restart()
        old.get("/v1/tenants")
        api.token_file.unlink()
        api.restart()
        old.refused(401, "unauthenticated", "GET", "/v1/tenants")
        api.operator().get("/v1/tenants")


def test_a_token_file_with_anything_else_is_refused(api):
    with api:
        api.operator().create("/v1/tenants", name="acme")
        tenants_token = api.operator().create("/v1/tenants/acme/tokens")["token"]
    for text in ("", "password\n", tenants_token):
        api.token_file.write_text(text)
        assert "remove it" in failure(api.command)


def test_the_catalog_and_the_token_can_live_elsewhere(folder):
    api = Api(folder, "none", arguments=[
        "--catalog", f"sqlite:{folder}/other.db", "--admin-token-file", folder / "token"])
    api.token_file = folder / "token"
    with api:
        api.operator().get("/v1/tenants")
    assert (folder / "other.db").exists()
    assert [path.name for path in api.state_dir.iterdir()] == ["api.lock"]


def test_a_second_server_is_told_what_is_taken(folder, api):
    with api:
        assert "another berth-api is using" in failure(api.command)
        second = Api(folder / "second", "none", listen=api.address)
        assert "the socket is in use; stop" in failure(second.command)
        api.operator().get("/v1/tenants")


def test_a_taken_port_says_what_to_do(folder):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        message = failure(Api(folder, "none", listen=address).command)
    assert address in message and "choose another port" in message


def test_a_file_is_not_replaced_by_the_socket(folder, api):
    (folder / "api.sock").write_text("precious")
    assert "not a socket" in failure(api.command)
    assert (folder / "api.sock").read_text() == "precious"


def test_a_newer_foreign_or_damaged_catalog_is_left_alone(folder):
    def assert_refused(words):
        before = catalog.read_bytes()
        assert words in failure(api.command)
        assert catalog.read_bytes() == before
        catalog.unlink()

    api = Api(folder, "none", catalog=SqliteCatalog(folder / "api"))
    catalog = api.catalog.path
    api.start().stop()
    run_sql(catalog, "PRAGMA user_version = 1000")
    assert_refused("run a newer Berth")
    run_sql(catalog, "CREATE TABLE recipes (name)")
    assert_refused("holds something else")
    catalog.write_text("These are not the bytes of a database.")
    assert_refused("not a database")


@pytest.mark.parametrize("arguments, status, words", [
    (["--listen", "192.0.2.1:7420"], 2, "plain HTTP"),
    (["--listen", "localhost:7420"], 2, "numeric IP:PORT"),
    (["--log-level", "loud"], 2, "--log-level: 'loud' is not"),
    (["--catalog"], 2, "--catalog needs a value"),
    (["--colour"], 2, "--colour is not an option"),
    (["stray"], 2, "stray is not an option"),
    (["--node", ""], 2, "--node needs a value"),
    (["--node", "x" * 108], 2, "107 bytes"),
    (["--listen", "unix:" + "x" * 108], 1, "107 bytes"),
    (["--catalog", "mysql:///berth"], 2, "a path, sqlite:PATH or a postgresql:// URI"),
    (["--catalog", "postgresql://berth:se@cret@db/berth"], 2, "write %40 for '@'"),
    (["--catalog", "sqlite:a.db", "--move-catalog", "b.db"], 2, "needs a postgresql:// URI"),
    (["--catalog", "sqlite::memory:"], 2, "the path of a file"),
])
def test_wrong_arguments_are_explained(api, arguments, status, words):
    assert words in failure(api.command + arguments, status)


def test_it_has_a_version():
    assert subprocess.check_output([program("berth-api"), "--version"]).startswith(b"berth-api 0.")
