"""What a peer makes the server allocate is bounded, and comes back."""

import signal

from harness import kernel, probe
from harness.daemons import PATIENCE_SECONDS, wait_until
from harness.service import ADDRESSES

SMALL = ["--queue-depth", 16, "--max-io-size", "32KiB"]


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


def test_200_paths_that_the_kernel_drops_in_the_middle_of_io_leave_nothing(start):
    service = start(rdma=[ADDRESSES[0], f"{ADDRESSES[1]},keys=per-io"], arguments=SMALL)
    attachment = service.volume().attach()
    before = service.resources()
    device = attachment.map()
    failovers = 0
    with kernel.verified_load(device):
        for turn in range(200):
            dropped, kept = device.paths()[::1 if turn % 2 else -1]
            wait_until(lambda: dropped.counters()["inflight"], "IO on the path")
            dropped.order("remove_path")
            failovers += kept.counters()["failovers"]
            device.add_path(ADDRESSES[1 - turn % 2])
    assert failovers
    device.unmap()
    service.await_resources(before)


def test_peers_that_go_quiet_are_dropped_and_idle_ones_are_kept(start, cleanup):
    """One test, because each of these takes half a minute."""
    service = start(arguments=SMALL)
    idle = service.volume("idle").attach("h1").map()
    frozen, ended = service.volume("frozen").attach("h2"), service.volume("ended")
    before = service.resources()

    cleanup.enter_context(probe.Probe("connect", ADDRESSES[0], probe.connect_request().hex()))
    cleanup.enter_context(probe.Probe.from_line(kernel.with_setting(frozen.line, "sessname", "no")))
    # Before admission, a path pins a few pages and none of the chunks.
    assert service.resources()["pinned_kib"] - before["pinned_kib"] < 64

    cleanup.enter_context(probe.Probe.from_line(frozen.line)).ask("deaf")
    attachment = ended.attach("h3")
    cleanup.enter_context(probe.Probe.from_line(attachment.line))
    attachment.detach()

    for reason in ("handshake took too long", "does not answer heartbeats", "session has ended"):
        service.await_log(reason)
    service.await_resources(before)
    assert (idle.paths()[0].folder / "stats/reconnects").read_text().split() == ["0", "0"]
    idle.write(bytes(512))
