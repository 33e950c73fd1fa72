"""QoS and quotas, from the API to running IO. Nothing here may be too slow, only too fast."""

import concurrent.futures
import time

import nbd
import pytest

from harness.daemons import wait_until
from harness.export import errno_of
from harness.kernel import run
from harness.raw_nbd import READ, WRITE, request, transmitting
from harness.service import MIB

# After a write of 1 MiB, the next has to wait for minutes.
STANDSTILL = {"write_bytes_per_second": {"limit": 4096}}
TENANT = "/v1/tenants/acme"


@pytest.fixture
def service(start):
    return start(arguments=["--workers", 3], pool_settings=",cache=writeback")


def patch(service, route, **fields):
    return service.operator.expect(200, "PATCH", route, fields)


def hold_a_write(handle):
    """Returns its cookie, once a read that was sent after it has been answered."""
    handle.pwrite(bytes(MIB), 0)
    cookie = handle.aio_pwrite(nbd.Buffer.from_bytearray(bytearray(b"x" * 512)), 0)
    assert handle.pread(512, 0) == bytes(512)
    assert not handle.aio_command_completed(cookie)
    return cookie


def await_answer(handle, cookie):
    wait_until(lambda: handle.poll(100) is not None and handle.aio_command_completed(cookie),
               "the write")


@pytest.mark.parametrize("holder", ["volume", "tenant", "volume's policy", "tenant's policy"])
def test_a_change_reaches_io_that_is_waiting_and_outlasts_a_restart(service, holder):
    volume = service.volume()
    route = volume.route if holder.startswith("volume") else TENANT
    if holder.endswith("policy"):
        service.operator.create("/v1/qos-policies", name="slow")
        patch(service, route, qos_policy="slow")
        route = "/v1/qos-policies/slow"
    export = volume.export()
    patch(service, route, qos=STANDSTILL)
    for _ in range(2):
        handle = export.connect()
        cookie = hold_a_write(handle)
        patch(service, route, qos=None)
        await_answer(handle, cookie)
        assert volume.stored(1) == b"x"
        patch(service, route, qos=STANDSTILL)
        service.restart()


def read_times(export, count):
    handle = export.connect()
    for _ in range(count):
        handle.pread(4096, 0)


@pytest.mark.parametrize("route, fields", [
    (TENANT, {"qos": {"iops": {"limit": 300}}}),
    ("/v1/pools/default", {"capacity": {"iops": 300}})])
def test_a_limit_holds_across_sessions_and_workers(service, route, fields):
    exports = [service.volume(f"disk{number}").export() for number in range(3)]
    patch(service, route, **fields)
    began = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        list(threads.map(read_times, exports, [100] * 3))
    assert time.monotonic() - began > 0.9
    total = service.operator.get(f"{TENANT}/usage")["io"]["read"]["total"]
    assert (total["operations"], total["bytes"]) == (300, 300 * 4096)


def test_throttled_io_of_several_workers_verifies(service):
    exports = [service.volume(f"disk{number}", tenant=f"t{number % 2}").export()
               for number in range(4)]
    patch(service, "/v1/pools/default", capacity={"iops": 3000, "bytes_per_second": 100 * MIB})
    patch(service, "/v1/tenants/t0", qos={"iops": {"reservation": 500, "limit": 1000}})
    jobs = [word for export in exports for word in (f"--name={export.id}", f"--uri={export.uri}")]
    run("fio", "--ioengine=nbd", "--rw=randwrite", "--bsrange=512-64k", "--iodepth=32", "--size=8m",
        "--fsync=16", "--verify=crc32c", "--verify_fatal=1", "--verify_state_save=0", *jobs)


def test_neither_a_detach_nor_a_stop_waits_for_throttled_io(service):
    first, second = (service.volume(name, qos=STANDSTILL).export() for name in "ab")
    handles = [first.connect(), second.connect()]
    for handle in handles:
        hold_a_write(handle)
    first.detach()
    assert first.volume.stored(1) == b"\0"
    service.blockd.stop()


def test_throttling_keeps_the_order_of_two_writers(service):
    volume = service.volume(qos={"write_iops": {"limit": 5}})
    old, new = transmitting(volume.export()), volume.export(mode="migration").connect()
    old.send((request(WRITE, 0, 512) + b"1" * 512) * 3 + request(READ, MIB, 512, cookie=9))
    answered = 0
    while old.reply()[1] != 9:
        answered += 1
    old.receive(512)
    new.pwrite(b"2" * 512, 0)
    assert [old.reply() for _ in range(3 - answered)] == [(0, 0)] * (3 - answered)
    assert volume.stored(1) == b"2"


def test_the_waiting_writes_of_a_client_that_dies_are_dropped(service):
    volume = service.volume(qos=STANDSTILL)
    export = volume.export()
    hold_a_write(export.connect())  # whose handle is then closed without a word
    wait_until(lambda: not service.operator.get(f"{TENANT}/usage")["sessions"], "the end")
    assert volume.stored(1) == b"\0"


@pytest.mark.parametrize("qos", [{"weight": 10000}, {"iops": {"reservation": 100}}])
def test_a_weight_or_a_reservation_goes_ahead_of_a_rivals_queue(service, qos):
    ours, theirs = (service.volume(tenant=name) for name in ("acme", "rival"))
    patch(service, "/v1/pools/default", capacity={"iops": 100})
    patch(service, TENANT, qos=qos)

    def served(volume):
        return volume.io()["read"]["total"]["operations"]

    # The rival's queue is there first, and neither runs dry while the test looks.
    clients = [transmitting(volume.export()) for volume in (theirs, ours)]
    for client, volume in zip(clients, (theirs, ours)):
        client.send(request(READ, 0, 512) * 3000)
        wait_until(lambda: served(volume), "the first read")
    theirs_before, ours_before = served(theirs), served(ours)
    wait_until(lambda: served(ours) > ours_before + 40, "more reads")
    ours_meanwhile = served(ours) - ours_before
    assert served(theirs) - theirs_before < ours_meanwhile / 2


def test_trims_and_flushes_cost_operations_and_no_bytes(service):
    volume = service.volume(qos=STANDSTILL)
    handle = volume.export().connect()
    for _ in range(3):
        handle.trim(64 * MIB, 0)
        handle.zero(64 * MIB, 0)
        handle.flush()
    total = volume.io()["write"]["total"]
    assert (total["operations"], total["bytes"], total["throttled_operations"]) == (9, 0, 0)


def test_usage_shows_rates_throttling_bursts_and_latencies(service):
    burst = {"write_bytes_per_second": {"limit": 4096, "burst": 1000 * 4096, "burst_seconds": 1}}
    volume, idle = service.volume(qos=burst | {"read_iops": {"limit": 20}}), service.volume("idle")
    export = volume.export()
    assert volume.io()["burst_balance"] == {"write_bytes_per_second": 999 * 4096}
    handle = export.connect()
    handle.pwrite(bytes(3 * MIB), 0)
    for _ in range(10):
        handle.aio_pread(nbd.Buffer(512), 0)
    while handle.aio_in_flight():
        handle.poll(-1)

    io = volume.io()
    assert io["burst_balance"]["write_bytes_per_second"] < 2 * MIB
    assert io["read"]["iops"] in (1, 2) and io["read"]["latency_us"]["p99"] > 300_000
    assert io["read"]["total"]["throttled_us"] > 1_000_000 and io["read"]["mean_throttled_us"] > 0
    assert idle.io()["read"]["latency_us"]["p50"] is None
    export.detach()
    assert service.operator.get(f"{TENANT}/usage")["io"]["write"]["total"]["bytes"] == 3 * MIB
    rival = service.tenant("rival").get("/v1/tenants/rival/usage")
    assert rival["io"]["write"]["total"]["bytes"] == 0


def test_a_connected_attachment_counts_as_one_session(service):
    first, second = (service.volume(name).export() for name in "ab")
    patch(service, TENANT, quota={"sessions": 1})
    handles = [first.connect(), first.connect()]
    assert errno_of(second.connect)
    usage = service.operator.get(f"{TENANT}/usage")
    assert (usage["sessions"], usage["last_refusal"]["quota"]) == (1, "sessions")
    for handle in handles:
        handle.shutdown()
    handles = [second.await_room()]
    second.detach()
    first.connect()
