"""A fault affects only what depends on it, and shows in the API."""

import contextlib
import errno
import subprocess

import pytest

from harness import kernel, probe
from harness.daemons import PATIENCE_SECONDS, wait_until
from harness.service import ADDRESSES
from lab.cases import DISK, FILES, ON_BOTH_TYPES, in_gate, on_pools

SPARE = "203.0.113.1"
ADD_DEVICE = ["rdma", "link", "add", "rxe9", "type", "rxe", "netdev", "spare"]


@pytest.fixture
def spare_link(cleanup):
    """A link whose RDMA device comes and goes."""
    kernel.run("ip", "link", "add", "spare", "up", "mtu", 9000, "type", "dummy")
    cleanup.callback(kernel.run, "ip", "link", "delete", "spare")
    kernel.run("ip", "address", "add", f"{SPARE}/24", "dev", "spare")


def await_paths(service, *states):
    wait_until(lambda: tuple(path["up"] for path in service.operator.items("/v1/nodes")[0]["rdma"])
               == states, f"the paths to be {states}")


def test_a_device_that_is_missing_flaps_and_is_removed_costs_only_its_path(spare_link, start):
    service = start(rdma=[ADDRESSES[0], SPARE])
    await_paths(service, True, False)
    attachment = service.volume().attach()
    assert SPARE not in attachment.line
    with kernel.light_load(attachment.map()) as await_progress:
        for turn in range(2):
            kernel.run(*ADD_DEVICE)
            await_paths(service, True, True)
            kernel.run("ip", "link", "set", "spare", "carrier", "off")
            await_paths(service, True, False)
            assert b'address="ip:203.0.113.1"} 0' in service.operator.get("/metrics")
            kernel.run("ip", "link", "set", "spare", "carrier", "on")
            await_paths(service, True, True)

            # The kernel's client would wait a minute for the answers to its disconnects.
            both = service.volume(f"both{turn}").attach("h2", dedicated=True)
            with probe.Probe.from_line(both.line, f"policy={probe.ROUND_ROBIN}") as client:
                device_id = client.open(both.id)
                client.load(device_id, 20)
                assert all(path["requests"] > 5 for path in client.stats())
                removal = subprocess.Popen(["rdma", "link", "delete", "rxe9"])
                await_paths(service, True, False)
                client.load(device_id, 20)
            assert removal.wait(PATIENCE_SECONDS) == 0
            await_progress()


def test_the_log_says_when_a_port_in_use_goes_down_and_comes_back(spare_link, start):
    kernel.run(*ADD_DEVICE)
    service = start(rdma=[SPARE])
    with probe.Probe.from_line(service.volume().attach().line):
        for state, event in [("off", "port error"), ("on", "port active")]:
            kernel.run("ip", "link", "set", "spare", "carrier", state)
            service.await_log(f"RDMA device rxe9, port 1: {event}")


def test_an_nvme_path_that_is_down_shows_in_the_metrics(spare_link, start):
    service = start(arguments=["--nvme-rdma", ADDRESSES[0], "--nvme-rdma", SPARE])
    metrics = service.operator.get("/metrics").decode()
    for address, is_up in [(ADDRESSES[0], 1), (SPARE, 0)]:
        assert f'protocol="nvme-rdma",address="{address}"}} {is_up}' in metrics


@pytest.mark.invariant(6)
@pytest.mark.invariant(10)
@on_pools(in_gate(DISK), FILES)
def test_a_pool_that_stalls_and_then_fails_leaves_the_others_alone(start, stallable_pool,
                                                                   pool_kind):
    service = start(arguments=["--workers", 1, "--pool", f"slow={stallable_pool}"])
    volume, idle = (service.volume(name, pool="slow") for name in ("disk", "idle"))
    attachment = volume.attach()
    neighbour = service.volume(tenant="neighbour")

    def health():
        return ([pool["health"] for pool in service.operator.items("/v1/pools")],
                [each.client.get(each.route)["health"] for each in (volume, idle, neighbour)])

    with (probe.Probe.from_line(attachment.line) as client,
          kernel.light_load(neighbour.attach().map()) as await_progress):
        device_id = client.open(attachment.id)
        with kernel.stalled("slow"):
            client.start_io(device_id, probe.WRITE, 0, 4096)
            wait_until(lambda: health() == (["ok", "stalled"], ["stalled", "ok", "ok"]), "a stall")
            service.volume("new", tenant="neighbour").client.delete(
                "/v1/tenants/neighbour/volumes/new")
            await_progress()
        assert client.finish()[0][0] == 0
        wait_until(lambda: health() == (["ok", "ok"], ["ok"] * 3), "the recovery")

        if pool_kind == FILES:
            kernel.run("xfs_io", "-xc", "shutdown", stallable_pool)
        else:
            kernel.load_table("slow", f"0 {512 * 2048} error")
        assert client.io(device_id, probe.WRITE, 2048, 4096)[0] == errno.EREMOTEIO
        failed = ["ok", "failed"], ["failed", "pool_failed", "ok"]
        # A disk pool learns of it from its next probe.
        if pool_kind != FILES:
            wait_until(lambda: health() == failed, "the pool to fail")
        assert health() == failed
        attachment.detach()


@contextlib.contextmanager
def stop_held_up(service, client, device_id, cleanup):
    """Forty writes keep the server from ending. It answers them only if the block takes less than
    10 s, which starting a program in the lab can take."""
    with kernel.stalled("slow"):
        for block in range(40):
            client.start_io(device_id, probe.WRITE, 8 * block, 4096, fill=1)
        client.start_io(0, probe.FLUSH, 0, 0)
        wait_until(lambda: client.stats()[0]["inflight"] == 40, "the server to read them")
        client.ask("withhold")
        # The server closes this one as soon as it has stopped listening.
        cleanup.enter_context(
            probe.Probe("connect", ADDRESSES[0], probe.connect_request().hex()))
        service.blockd.process.terminate()
        service.await_log("the server is stopping")
        yield


@pytest.mark.threads
@ON_BOTH_TYPES
def test_a_stop_answers_what_it_has_begun(start, stallable_pool, cleanup):
    """The client hears of the end while it has more answers unread than it reads at once."""
    service = start(pool=stallable_pool)
    attachment = service.volume().attach()
    with probe.Probe.from_line(attachment.line) as client:
        device_id = client.open(attachment.id)
        with stop_held_up(service, client, device_id, cleanup):
            assert service.blockd.process.poll() is None
        service.blockd.stop()
        assert [status for status, _ in client.finish()[:40]] == [0] * 40


def test_a_server_that_is_stopping_lets_nobody_in(start, stallable_pool, cleanup):
    service = start(pool=stallable_pool)
    attachment, unused = service.volume().attach(), service.volume("other").attach("h2")
    with probe.Probe.from_line(attachment.line) as client:
        device_id = client.open(attachment.id)
        with stop_held_up(service, client, device_id, cleanup), pytest.raises(AssertionError):
            probe.Probe.from_line(unused.line)
        service.blockd.stop()
