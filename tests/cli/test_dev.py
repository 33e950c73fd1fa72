"""`berthctl dev` starts, watches and stops both daemons."""

import json
import os
import pathlib
import shutil
import signal
import subprocess

import pytest

from cli.pools import allocated
from cli.runner import CONFLICT, FAILED, UNREACHABLE, USAGE, Berthctl, Dev, address_of
from harness.daemons import program, reserve_port, wait_until


@pytest.fixture
def running(tmp_path):
    with Dev(tmp_path / "state", tmp_path) as dev:
        yield dev.wait_until_ready()


@pytest.fixture
def spare_address():
    with reserve_port() as holder:
        yield address_of(holder)


@pytest.fixture
def ctl(spare_address):
    return Berthctl(f"http://{spare_address}")


def has_ended(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def the_only_error(text):
    errors = [line for line in text.splitlines() if ": error: " in line]
    assert len(errors) == 1, text
    return errors[0]


@pytest.mark.parametrize("name", ["state", "it's a $dir, too=1", "d" * 200])
def test_the_printed_lines_set_up_a_shell(tmp_path, name):
    with Dev(tmp_path / name, tmp_path) as dev:
        output = dev.wait_until_ready().stdout.read_text()
        exports = [line for line in output.splitlines() if line.startswith("export ")]
        assert exports[0] == f"export BERTH_API='http://{dev.address}'"
        script = "\n".join(exports + ['"$0" pool list --json'])
        pools = subprocess.check_output(["sh", "-ec", script, program("berthctl")])
        assert [pool["name"] for pool in json.loads(pools)] == ["default"]
        assert (dev.directory / "node.sock").is_socket()
        token = (dev.directory / "admin.token").read_text().strip()
        assert token not in output + dev.stderr.read_text()


def test_a_relative_directory_is_announced_in_full(tmp_path):
    with Dev(pathlib.Path("a/b"), tmp_path, "--json", cwd=tmp_path) as dev:
        assert json.loads(dev.wait_until_ready().stdout.read_text()) == {
            "api": f"http://{dev.address}", "token_file": f"{tmp_path}/a/b/admin.token"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_both_daemons_before_dev_ends(running, number):
    daemons = running.daemons()
    assert sorted(daemons) == ["berth-api", "berth-blockd"]
    running.stop(number)
    assert all(map(has_ended, daemons.values()))


def test_the_daemons_die_with_dev_and_the_state_survives(running, tmp_path):
    running.ctl("tenant", "create", "acme")
    volume = running.ctl.json("volume", "create", "data", "--size", "1MiB", "--tenant", "acme")
    daemons = running.daemons()
    running.stop(signal.SIGKILL, -signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, daemons.values())), "the daemons to die")
    with Dev(running.directory, tmp_path) as again:
        assert again.wait_until_ready().ctl.json("volume", "list", "--tenant", "acme") == [volume]


@pytest.mark.parametrize("victim", ["berth-api", "berth-blockd"])
def test_when_one_daemon_dies_dev_stops_the_other_and_fails(running, victim):
    daemons = running.daemons()
    os.kill(daemons[victim], signal.SIGKILL)
    running.expect_exit(FAILED)
    assert f"{victim} was ended by signal 9" in running.stderr.read_text()
    assert all(map(has_ended, daemons.values()))


def test_a_second_dev_leaves_the_first_alone(running, ctl, spare_address):
    message = ctl.fails(CONFLICT, "dev", "--dir", running.directory, "--api", spare_address)
    assert "another `berthctl dev` is running" in the_only_error(message)
    assert running.ctl.json("node", "list")[0]["reachable"]


def test_another_berth_on_the_port_is_not_taken_for_ours(running, ctl, tmp_path):
    message = ctl.fails(FAILED, "dev", "--dir", tmp_path / "other", "--api", running.address)
    [line] = message.splitlines()
    assert f"{running.address}: the port is in use" in line and "--api" in line


def test_a_catalog_that_is_not_the_nodes_is_reported_and_changes_nothing(running, tmp_path):
    running.ctl("tenant", "create", "acme")
    running.ctl("volume", "create", "data", "--size", "1MiB", "--tenant", "acme")
    running.stop()
    shutil.rmtree(running.directory / "api")
    with Dev(running.directory, tmp_path) as again:
        assert "another catalog" in the_only_error(again.wait_until_ready().stderr.read_text())
        assert "[catalog_mismatch]" in again.ctl.fails(UNREACHABLE, "backup", "adopt")
    assert len(running.ctl.json("pool", "contents", running.directory / "pool.disk")) == 1


def test_a_new_pool_costs_little_and_snapshots_a_volume_in_use(running):
    ctl = running.ctl.using(BERTH_TENANT="acme")
    ctl("tenant", "create", "acme")
    ctl("volume", "create", "data", "--size", "10GiB")
    ctl("volume", "attach", "data", "--protocol", "nbd")
    assert ctl.json("snapshot", "create", "now", "--volume", "data")["state"] == "available"
    assert allocated(running.directory / "pool.disk") < 16 << 20


def test_a_directory_with_a_pool_of_files_goes_on_as_it_is(tmp_path):
    (tmp_path / "state/pool").mkdir(parents=True)
    with Dev(tmp_path / "state", tmp_path) as dev:
        dev.wait_until_ready().ctl("tenant", "create", "acme")
        volume = dev.ctl.json("volume", "create", "data", "--size", "1MiB", "--tenant", "acme")
    assert (dev.directory / "pool" / volume["id"]).exists()
    assert not (dev.directory / "pool.disk").exists()


@pytest.mark.parametrize("arguments, cause", [
    (["--rdma", "nonsense"], "nonsense"),
    (["--", "--no-such-option"], "--no-such-option"),
])
def test_a_node_that_cannot_start_has_the_only_word(ctl, spare_address, tmp_path, arguments, cause):
    message = ctl.fails(FAILED, "dev", "--dir", tmp_path, "--api", spare_address, *arguments)
    assert message.startswith("berth-blockd: ") and cause in the_only_error(message)
    assert not (tmp_path / "api").exists()


def test_a_directory_or_address_that_cannot_be_used_is_named(ctl, spare_address, tmp_path):
    (tmp_path / "file").touch()
    assert f"{tmp_path}/file: Not a directory" in ctl.fails(
        FAILED, "dev", "--dir", tmp_path / "file", "--api", spare_address)
    assert "takes IP:PORT" in ctl.fails(USAGE, "dev", "--dir", tmp_path, "--api", "nonsense")
    [line] = ctl.fails(USAGE, "dev", "--dir", tmp_path, "--api", "192.0.2.1:7420").splitlines()
    assert "loopback" in line


def test_daemons_that_are_not_beside_berthctl_are_sought_on_the_path(spare_address, tmp_path):
    alone = Berthctl(f"http://{spare_address}", [shutil.copy(program("berthctl"), tmp_path)])
    line = ["dev", "--dir", tmp_path / "state", "--api", spare_address, "--rdma", "nonsense"]
    assert "cannot run berth-blockd" in the_only_error(
        alone.using(PATH=tmp_path).fails(FAILED, *line))
    on_path = alone.using(PATH=program("berth-blockd").parent)
    assert on_path.fails(FAILED, *line).startswith("berth-blockd: ")
