"""Pools that are missing, or that need stable buffers, as the kernel's clients feel them."""

import pathlib

import pytest

from harness import kernel, probe
from harness.agent import Agent
from harness.daemons import wait_until
from harness.threads import in_background
from lab.cases import ON_BOTH_TYPES, OVER_RDMA

pytestmark = pytest.mark.one_kernel

DATA = b"d" * 4096


@OVER_RDMA
@ON_BOTH_TYPES
def test_the_agent_waits_for_a_pool_that_is_late(start, new_pool, scratch, cleanup, protocol):
    late, away = scratch / "late", scratch / "away"
    service = start(arguments=["--pool", f"late={new_pool('late')}"])
    agent = cleanup.enter_context(Agent(service))
    volumes = service.volume("safe"), service.volume("waiting", pool="late")
    safe, waiting = (agent.attach(volume, protocol=protocol)[1] for volume in volumes)
    service.blockd.stop()
    late.rename(away)
    service.blockd.start()

    write = in_background(waiting.write, DATA)
    for _ in range(20):
        safe.write(DATA)
    assert not write.done()
    away.rename(late)
    write.result(120)
    assert waiting.read(4096) == DATA


@pytest.mark.parametrize("needs_stable_writes", [False, True])
@ON_BOTH_TYPES
def test_a_client_cannot_change_a_write_under_a_disk_that_reads_it_twice(
        start, stallable_pool, needs_stable_writes):
    [below] = pathlib.Path(kernel.dm_node("slow").replace("/dev", "/sys/block"), "slaves").iterdir()
    (below / "queue/stable_writes").write_text(str(int(needs_stable_writes)))
    service = start(pool=stallable_pool)
    (below / "queue/stable_writes").write_text("0")
    volume = service.volume()
    attachment = volume.attach()
    with probe.Probe.from_line(attachment.line) as client:
        device_id = client.open(attachment.id)
        with kernel.stalled("slow"):
            tag = client.start_io(device_id, probe.WRITE, 0, 4096, fill=1)
            wait_until(lambda: volume.client.get(volume.route)["health"] == "stalled", "the write")
            client.ask("place", tag, 0, b"late")
            # The answer to a later request shows that the bytes have arrived.
            client.start_io(0, probe.FLUSH, 0, 0)
            wait_until(lambda: client.stats()[0]["inflight"] == 1, "the answer")
        assert client.finish()[0][0] == 0
    assert volume.stored(4) == (b"\1" * 4 if needs_stable_writes else b"late")
    if needs_stable_writes:
        kernel.verify(service.volume("whole").attach("h2").map().node, "--size=2M")
