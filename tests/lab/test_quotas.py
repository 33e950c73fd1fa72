"""Quotas of RDMA resources, and the budget for connections that have not been admitted."""

import concurrent.futures
import contextlib
import errno
import os
import subprocess

import pytest

from harness import kernel, nvme_probe, probe
from harness.daemons import wait_until
from harness.service import ADDRESSES, NVME, RNBD, Volume

SMALL = ["--queue-depth", 16, "--max-io-size", "32KiB"]
KEYS = ("sessions", "queue_pairs", "memory_regions", "pinned_bytes")
NOTHING = dict.fromkeys(KEYS, 0)
REFUSED, NO_RESOURCES = 5, 6
RING_BYTES = 48 << 10


@pytest.fixture
def service(start):
    return start(rdma=ADDRESSES, arguments=SMALL)


def usage(service):
    return service.tenant("acme").get("/v1/tenants/acme/usage")


def used(service):
    return {key: amount for key, amount in usage(service).items() if key in KEYS}


def set_quota(service, **quota):
    service.operator.expect(200, "PATCH", "/v1/tenants/acme", {"quota": quota})


def await_usage_as_the_kernel_counts(service, baseline, sessions, nvme_queues=0):
    def counted():
        now = service.resources()
        # Unlike a card, Soft-RoCE keeps its rings in the kernel's own memory.
        rings = now["qp"] - nvme_queues + 6 * (now["mr"] // 2)
        return {"sessions": sessions, "queue_pairs": now["qp"], "memory_regions": now["mr"],
                "pinned_bytes": (now["pinned_kib"] - baseline["pinned_kib"]) * 1024
                + rings * RING_BYTES}

    with contextlib.suppress(AssertionError):
        wait_until(lambda: used(service) == counted(), "closed paths to be freed")
    assert used(service) == counted()


@pytest.mark.gate
@pytest.mark.invariant(7)
@pytest.mark.threads
def test_each_quota_stops_a_map_until_an_unmap_makes_room(service):
    baseline = service.resources()
    holder, waiter = service.volume("first").attach("h1"), service.volume("second").attach("h2")
    device = holder.map()
    await_usage_as_the_kernel_counts(service, baseline, 1)
    one = used(service)
    assert one["queue_pairs"] == len(ADDRESSES) * (os.cpu_count() + 1)

    for key in KEYS:
        # All but the sessions leave room for one path of the two, and some more.
        set_quota(service, **dict.fromkeys(KEYS) | {key: 2 * one[key] - 1})
        assert kernel.errno_of(waiter.map) == errno.EDQUOT
        assert [each.name for each in kernel.devices()] == [device.name]
        refusal = usage(service)["last_refusal"]
        assert [refusal[name] for name in ("quota", "needed", "left", "session_id")] == [
            key, one[key], one[key] - 1, waiter.session_id]
        await_usage_as_the_kernel_counts(service, baseline, 1)

        device.unmap()
        await_usage_as_the_kernel_counts(service, baseline, 0)
        assert usage(service)["granted"] == NOTHING
        device = waiter.map()
        assert [path.is_connected() for path in device.paths()] == [True, True]
        device.write(bytes(512))
        holder.replace_credential()
        holder, waiter = waiter, holder


@pytest.mark.gate
@pytest.mark.invariant(7)
@pytest.mark.threads
@pytest.mark.parametrize("protocol", [NVME])
def test_nvme_gets_the_queues_that_rnbd_leaves_and_keeps_them(service):
    baseline = service.resources()
    service.volume("first").attach("h1", protocol=RNBD).map()
    of_rnbd, least = used(service)["queue_pairs"], 2 * len(ADDRESSES)
    volume, late = service.volume("second"), service.volume("late").attach("h3")
    set_quota(service, queue_pairs=of_rnbd + least - 1)
    assert f"has {least - 1} left, and this needs {least}" in volume.client.refused(
        409, "quota_exceeded", "POST", f"{volume.route}/attachments",
        {"host": "h1", "protocol": NVME})

    set_quota(service, queue_pairs=of_rnbd + least + 1)
    device = volume.attach().map()
    assert [path.attribute("queue_count") for path in device.paths()] == ["2", "2"]
    kernel.verify(device.node, "--bsrange=4k-128k", "--size=2M")
    await_usage_as_the_kernel_counts(service, baseline, 2, nvme_queues=least)
    assert kernel.errno_of(late.map)
    assert usage(service)["last_refusal"]["session_id"] == late.session_id
    assert kernel.errno_of(service.volume("third").attach("h2", protocol=RNBD).map) == errno.EDQUOT

    granted = usage(service)["granted"]
    set_quota(service, **NOTHING)
    service.blockd.command += ["--nvme-rdma", "[2001:db8:1::1]"]
    service.restart()
    device.reconnect()
    assert usage(service)["granted"] == granted
    del service.blockd.command[-2:]
    service.restart()
    device.reconnect()
    device.unmap()
    wait_until(lambda: usage(service)["granted"]["queue_pairs"] == of_rnbd, "the grant to end")
    set_quota(service, **dict.fromkeys(KEYS))
    assert [path.attribute("queue_count") for path in late.map().paths()] == ["3", "3"]


@pytest.mark.parametrize("protocol", [NVME])
def test_nvme_gets_shallower_queues_where_memory_is_short(start):
    service = start()
    service.tenant("acme")
    set_quota(service, pinned_bytes=4 << 20)
    [path] = service.volume().attach().map().paths()
    assert (path.attribute("queue_count"), path.attribute("sqsize")) == ("2", "15")
    assert 3 << 20 < used(service)["pinned_bytes"] <= 4 << 20


def test_a_lowered_quota_stops_growth_but_neither_io_nor_reconnects(service):
    device = service.volume("first").attach("h1").map()
    other = service.volume("second").attach("h2")
    whole = used(service)
    set_quota(service, **NOTHING)
    device.write(b"a" * 512)
    device.paths()[0].order("reconnect")
    service.volume("sibling").attach("h1").map().write(bytes(512))

    set_quota(service, **whole)
    service.restart()
    assert used(service) == NOTHING and usage(service)["granted"] == whole
    assert kernel.errno_of(other.map) == errno.EDQUOT
    set_quota(service, **NOTHING)
    device.reconnect()
    assert all(path.is_connected() for path in device.paths())
    assert device.read(512) == b"a" * 512


def test_what_was_open_before_a_reboot_does_not_keep_the_grant(service):
    first, second = (service.volume(name).attach() for name in "ab")
    with probe.Probe.from_line(first.line) as client:
        client.open(second.id)
    first.replace_credential()
    first.map().unmap()
    wait_until(lambda: usage(service)["granted"] == NOTHING, "the grant to end")


def test_a_detach_frees_what_a_dead_host_held(service):
    attachment = service.volume().attach()
    with probe.Probe.from_line(attachment.line) as client:
        client.open(attachment.id)
        client.process.kill()
    wait_until(lambda: used(service) == NOTHING, "the paths to go")
    assert usage(service)["granted"]["sessions"] == 1
    attachment.detach()
    assert usage(service)["granted"] == NOTHING


def test_berthctl_and_the_attach_name_the_quota(service):
    volume = service.volume()
    needed = len(ADDRESSES) * (os.cpu_count() + 1)
    set_quota(service, queue_pairs=needed - 1)
    cause = f"quota 'queue_pairs' has {needed - 1} left, and this needs {needed}"
    result = subprocess.run(service.berthctl("volume", "map", "disk"),
                            capture_output=True, text=True)
    assert result.returncode == REFUSED and cause in result.stderr

    service.operator.expect(200, "PATCH", "/v1/hosts/h1", {"cpus": os.cpu_count()})
    route = f"{volume.route}/attachments"
    assert cause in volume.client.refused(409, "quota_exceeded", "POST", route, {"host": "h1"})
    assert volume.client.items(route) == []
    set_quota(service, queue_pairs=needed)
    volume.attach().map()
    service.volume("sibling").attach().map()


def test_a_tenant_over_its_rate_of_connects_waits_and_is_not_refused(start):
    service = start(arguments=[*SMALL, "--connect-rate", 1, "--log-level", "debug"])
    attachment = service.volume().attach()

    def connect_six_paths():
        with probe.Probe.from_line(attachment.line, *[f"path={ADDRESSES[0]}"] * 5) as client:
            client.open(attachment.id)
            assert all(path["connected"] for path in client.stats())
        attachment.replace_credential()
        return "is over its rate of connects" in service.blockd.log()

    wait_until(connect_six_paths, "a path that has to wait")


@contextlib.contextmanager
def flood(address):
    """Holds all the half-open paths that it is given, and keeps asking for more. Within one guest,
    a connection's source is its destination."""
    with probe.Probe("flood", address, probe.connect_request().hex()) as flooder:
        assert flooder.greeting == {"held": 64, "errno": errno.EAGAIN}
        yield
        assert flooder.process.poll() is None


@pytest.mark.gate
@pytest.mark.invariant(7)
@pytest.mark.threads
@pytest.mark.one_kernel
@pytest.mark.parametrize("protocol", [NVME])
def test_half_open_paths_keep_out_new_controllers_but_not_granted_queues(service, cleanup):
    nvme = service.volume().attach().nvme
    admin = cleanup.enter_context(nvme_probe.Queue(nvme)).join().enable()
    assert admin.ask_for_queues(1) == 1

    def is_refused(number):
        """The flood's paths expire after 30 s, which makes room until it has replaced them."""
        with nvme_probe.Queue(nvme, number) as queue:
            was_refused = queue.greeting == {"rejection": NO_RESOURCES}
        assert was_refused or "handshake took too long" in service.blockd.log()
        return was_refused

    with flood(ADDRESSES[0]):
        cleanup.enter_context(nvme_probe.Queue(nvme, 1, 16)).join(admin.controller)
        for number in (0, 2):
            wait_until(lambda: is_refused(number), "the flood to fill the room again")


@pytest.mark.invariant(7)
def test_the_rings_of_half_open_paths_count_against_the_memlock_limit(start):
    """An address gets a thirty-second of the limit, and each of these paths pins 408 KiB."""
    service = start(arguments=SMALL)
    service.blockd.command[:0] = ["prlimit", f"--memlock={64 << 20}", *kernel.UNPRIVILEGED]
    service.restart()
    request = probe.connect_request(count=2)
    with probe.Probe("flood", ADDRESSES[0], request.hex()) as flooder:
        assert flooder.greeting == {"held": 2048 // (16 + 8 + (2 + 6) * 48), "errno": errno.EAGAIN}


def map_for_new_tenant(service, tenant):
    service.operator.create("/v1/tenants", name=tenant)
    line = Volume(service, service.operator, tenant, "disk", 1 << 20).attach().line
    return kernel.map_device(line.replace(f" dest_port=1234 path=ip:{ADDRESSES[1]}", ""))


@pytest.mark.one_kernel
def test_a_flood_of_half_open_paths_keeps_out_neither_maps_nor_reconnects(service):
    devices = [map_for_new_tenant(service, f"tenant{number}") for number in range(50)]
    with flood(ADDRESSES[1]):
        kernel.verify(map_for_new_tenant(service, "late").node, "--bs=16k", "--size=1M")

    service.blockd.restart()
    # From the hosts' own address, whose budget is then used up.
    with flood(ADDRESSES[0]), concurrent.futures.ThreadPoolExecutor(len(devices)) as threads:
        list(threads.map(kernel.Device.reconnect, devices))
    for device in devices:
        device.write(bytes(512))
        assert device.paths()[0].failed_reconnects() == 0
