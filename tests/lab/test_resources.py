"""What a peer makes the server allocate is bounded, and comes back."""

import signal

import pytest

from harness import kernel, nvme, nvme_probe, probe
from harness.daemons import PATIENCE_SECONDS, wait_until
from harness.service import ADDRESSES, NVME, NVME_TCP, RNBD, TCP_TLS

SMALL = ["--queue-depth", 16, "--max-io-size", "32KiB"]


@pytest.mark.one_kernel
def test_200_clients_that_die_in_the_middle_of_io_leave_nothing(start):
    service = start(rdma=[ADDRESSES[0], f"{ADDRESSES[1]},keys=per-io"], arguments=SMALL)
    attachment = service.volume().attach()
    before = service.resources()
    device_id = None
    for seed in range(200):
        with probe.Probe.from_line(attachment.line) as client:
            device_id = device_id or client.open(attachment.id)
            if seed == 0:
                during = service.resources()
                assert [kind for kind in before if during[kind] <= before[kind]] == []
            client.tell("load", device_id, 24, 8, seed, "die")
            assert client.process.wait(PATIENCE_SECONDS) == -signal.SIGKILL
        attachment.replace_credential()
    service.await_resources(before)
    kernel.verify(attachment.map().node, "--bs=32k", "--size=1M")


def replace_path(device, dropped, address, protocol):
    if protocol == RNBD:
        dropped.order("remove_path")
        device.add_path(address)
    else:
        dropped.drop()


@pytest.mark.parametrize("protocol, keys, turns", [
    (RNBD, ",keys=per-io", 200), (NVME, "", 40), (NVME_TCP, "", 20), (TCP_TLS, "", 10)])
def test_paths_that_the_kernel_drops_in_the_middle_of_io_leave_nothing(
        start, protocol, keys, turns):
    service = start(rdma=[ADDRESSES[0], ADDRESSES[1] + keys], arguments=SMALL)
    attachment = service.volume().attach()
    before = service.resources()
    device = attachment.map()
    failovers = 0
    with kernel.verified_load(device):
        for turn in range(turns):
            dropped, kept = device.paths()[::1 if turn % 2 else -1]
            wait_until(lambda: dropped.counters()["inflight"], "IO on the path")
            replace_path(device, dropped, ADDRESSES[1 - turn % 2], protocol)
            failovers += kept.counters().get("failovers", 0)
    assert failovers or protocol != RNBD
    device.unmap()
    service.await_resources(before)


@pytest.mark.one_kernel
def test_peers_that_go_quiet_are_dropped_and_idle_ones_are_kept(start, cleanup):
    """One test, because each of these takes half a minute."""
    service = start(arguments=[*SMALL, "--nvme-rdma", ADDRESSES[0]])
    idle = service.volume("idle").attach("h1").map()
    over_nvme = service.volume("idle-over-nvme").attach("h1", protocol=NVME)
    idle_over_nvme = over_nvme.map()
    # Without its keep-alives, the server would close it within the 30 s that this test lasts.
    cleanup.enter_context(
        nvme.staying_connected(idle_over_nvme, service, over_nvme, keep_alive_seconds=15))
    silent = service.volume("silent").attach("h2", protocol=NVME).nvme
    frozen, ended = service.volume("frozen").attach("h2"), service.volume("ended")
    before = service.resources()

    cleanup.enter_context(probe.Probe("connect", ADDRESSES[0], probe.connect_request().hex()))
    cleanup.enter_context(probe.Probe.from_line(kernel.with_setting(frozen.line, "sessname", "no")))
    # Before admission, a path pins a few pages and none of the chunks.
    assert service.resources()["pinned_kib"] - before["pinned_kib"] < 64

    cleanup.enter_context(probe.Probe.from_line(frozen.line)).ask("deaf")
    cleanup.enter_context(nvme_probe.Queue(silent))
    cleanup.enter_context(nvme_probe.Queue(silent)).join(keep_alive_ms=1000)
    attachment = ended.attach("h3")
    cleanup.enter_context(probe.Probe.from_line(attachment.line))
    attachment.detach()

    for reason in ("handshake took too long", "does not answer heartbeats", "session has ended",
                   "sends no keep-alives"):
        service.await_log(reason)
    service.await_resources(before)
    assert idle.paths()[0].has_stayed_connected()
    idle.write(bytes(512))
    idle_over_nvme.write(bytes(512))
