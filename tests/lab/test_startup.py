"""A server that cannot start says why, once, and what to do."""

import contextlib
import errno
import subprocess

import pytest

from harness import daemons, kernel, probe
from harness.cards import Card
from harness.service import ADDRESSES


def failure_of(folder, rdma, *wrapper, warnings=0):
    result = subprocess.run(
        [*wrapper, daemons.program("berthctl"), "dev", "--dir", folder / "dev", "--api",
         f"127.0.0.1:{daemons.free_port()}", "--rdma", rdma],
        capture_output=True, text=True, timeout=daemons.PATIENCE_SECONDS)
    assert result.returncode == 1
    [message] = (result.stdout + result.stderr).splitlines()[warnings:]
    return message


@pytest.mark.parametrize("limit", [0, 8 << 20])
def test_a_low_memlock_limit(folder, limit):
    message = failure_of(folder, "192.0.2.1", "prlimit", f"--memlock={limit}", *kernel.UNPRIVILEGED)
    assert "each path pins at least 16.8 MiB" in message and "ulimit -l" in message


def failure_with_two_cards(folder, *wrapper, warnings):
    return failure_of(folder, "192.0.2.1", "prlimit", "--memlock=0", *kernel.UNPRIVILEGED, "sh",
                      "-c", 'exec "$@" --rdma 192.0.2.129', "sh", *wrapper, warnings=warnings)


def test_a_low_memlock_limit_stops_a_node_with_two_cards_too(folder):
    message = failure_with_two_cards(folder, warnings=1)
    assert "192.0.2.129" in message and "ulimit -l" in message


@pytest.mark.cards
def test_a_low_memlock_limit_stops_a_node_whose_other_card_is_unfit(folder):
    variables = map("=".join, Card(folder, "siw", device="rxe0").environment.items())
    message = failure_with_two_cards(folder, "env", *variables, warnings=2)
    assert "192.0.2.129" in message and "ulimit -l" in message


def test_a_port_that_another_berth_has(service, folder):
    assert "the port is taken" in failure_of(folder, "192.0.2.1")


def test_a_port_that_the_kernels_server_has(folder):
    with kernel.rnbd_server(True):
        assert "rnbd_server" in failure_of(folder, "192.0.2.1")


@pytest.mark.parametrize("address, advice", [
    ("192.0.2.77", "rdma link show"), ("127.0.0.1", "loopback does not work"),
    ("gid:2001:db8:1::1", "over RoCE, use an IP address")])
def test_an_address_without_a_device(folder, address, advice):
    assert advice in failure_of(folder, address)


def test_no_device_at_all(folder):
    hide = "mount -t tmpfs none /dev/infiniband && exec \"$@\""
    message = failure_of(folder, "192.0.2.1", "unshare", "--mount", "sh", "-c", hide, "sh")
    assert "no RDMA device" in message and "rdma link add" in message


def test_running_out_of_pinned_memory_refuses_only_the_new_path(start):
    service = start()
    service.blockd.command[:0] = ["prlimit", f"--memlock={24 << 20}", *kernel.UNPRIVILEGED]
    service.restart()
    first = service.volume("first").attach("h1").map()
    second = service.volume("second")
    result = subprocess.run(service.berthctl("volume", "map", "second", "--host", "h2"),
                            capture_output=True, text=True)
    assert result.returncode and "ENOMEM" in result.stderr
    assert "raise the memlock limit" in service.blockd.log()
    assert second.client.items(f"{second.route}/attachments") == []
    first.write(bytes(512))


@pytest.mark.invariant(9)
def test_a_tenant_without_a_quota_leaves_the_last_pinned_memory_to_others(start):
    """The node has room for four paths."""
    service = start()
    service.blockd.command[:0] = ["prlimit", f"--memlock={82 << 20}", *kernel.UNPRIVILEGED]
    service.restart()
    *fitting, last = (service.volume(name).attach(dedicated=True) for name in "abcd")
    for attachment in fitting:
        attachment.map()
    with pytest.raises(OSError) as refusal:
        last.map()
    assert refusal.value.errno == errno.ENOMEM
    service.await_log("keeps its last pinned_bytes for tenants that have less")
    service.volume(tenant="neighbour").attach().map().unmap()

    service.operator.expect(200, "PATCH", "/v1/tenants/acme", {"quota": {"pinned_bytes": 1 << 30}})
    # Its grant ends first, and with Linux 6.1 its path is freed half a second later.
    daemons.wait_until(
        lambda: not service.operator.get("/v1/tenants/neighbour/usage")["pinned_bytes"],
        "the neighbour's memory to be freed")
    last.map().write(bytes(512))


@pytest.mark.invariant(7)
def test_paths_leave_descriptors_to_the_node(start):
    """Of 160 descriptors, paths get 40."""
    service = start(arguments=["--queue-depth", 4, "--max-io-size", "8KiB"])
    service.blockd.command[:0] = ["prlimit", "--nofile=160"]
    service.restart()
    service.tenant("acme")
    service.operator.expect(200, "PATCH", "/v1/tenants/acme", {"quota": {"memory_regions": 1000}})
    with contextlib.ExitStack() as stack:
        def connect(name):
            line = service.volume(name).attach(dedicated=True).line
            return stack.enter_context(probe.Probe.from_line(line, *[f"path={ADDRESSES[0]}"] * 4))

        for number in range(8):
            connect(f"fits{number}")
        assert service.operator.get("/v1/tenants/acme/usage")["memory_regions"] == 2 * 40
        connect("beyond")
        service.await_log("the node has 0 memory_regions left")
