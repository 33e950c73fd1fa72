"""What only NVMe over TCP has: writes that outlive their connection, and TLS."""

import mmap
import os
import pathlib
import subprocess

import pytest

from harness import kernel, nvme
from harness.daemons import PATIENCE_SECONDS, wait_until
from harness.relay import HoldingRelay
from harness.service import ADDRESSES, MIB, NVME_TCP, TCP_TLS
from harness.threads import in_background
from lab.cases import OVER_TCP, TCP_WAYS

DATA = b"d" * 4096
IN_CAPSULE, LARGE = 4096, 65536
# A command without data fits, with a digest or in a TLS record.
COMMAND_BYTES = 100
RESPONSE_BYTES = 24
MAP_HUGETLB = 0x40000
DROPPED = "that may be stale"


def map_through_relay(attachment, cleanup):
    """Returns the device, and the relay that its first path leads through."""
    path = attachment.nvme["paths"][0]
    relay = cleanup.enter_context(HoldingRelay(path["port"], path["address"], path["address"]))
    path["connect_args"].append(f"--trsvcid={relay.listener.getsockname()[1]}")
    return attachment.map(), relay


def get_a_write_held(device, relay, data):
    """Returns its future. Of a large write, the command passes, so that the server asks for the
    data, and the host sends it."""
    def try_next_path():
        write = in_background(device.write, data)
        wait_until(lambda: write.done() or relay.held_bytes() >= len(data) - COMMAND_BYTES,
                   "the write to end or to be held")
        return not write.done() and write

    relay.hold(COMMAND_BYTES if len(data) == LARGE else 0)
    return wait_until(try_next_path, "a write to take the relay's path")


@pytest.mark.invariant(4)
@pytest.mark.threads
@pytest.mark.parametrize("size", [IN_CAPSULE, LARGE])
@pytest.mark.parametrize("protocol, paths", [*((way, 2) for way in TCP_WAYS), (NVME_TCP, 1)])
def test_a_write_that_arrives_after_its_host_has_moved_on_does_not_land(
        start, cleanup, paths, size):
    """The host fails over, or with one path reconnects."""
    service = start(rdma=ADDRESSES[:paths])
    volume, old, new = service.volume(size=MIB), b"o" * size, b"n" * size
    device, relay = map_through_relay(volume.attach(), cleanup)
    # Otherwise the server might close the old connections for lack of keep-alives.
    for path in device.paths():
        path.set_keep_alive(PATIENCE_SECONDS)

    write = get_a_write_held(device, relay, old)
    # A reconnect from the same address would close them too.
    relay.source_host = ADDRESSES[1]
    relay.hang_up_on_the_client()
    write.result()
    device.write(new)
    relay.release()
    wait_until(lambda: DROPPED in service.blockd.log() or device.read(size) != new, "its fate")
    assert device.read(size) == volume.stored(size) == new
    device.unmap()


@pytest.mark.threads
@OVER_TCP
def test_a_live_host_confirms_its_rewrites_over_two_paths_and_notices_nothing(start, cleanup):
    service = start(rdma=ADDRESSES)
    attachment = service.volume(size=MIB).attach()
    device, relay = map_through_relay(attachment, cleanup)
    admin_queue, rewrites = relay.links[0], 40
    with nvme.staying_connected(device, service, attachment):
        kernel.run("dmesg", "--clear")
        before = admin_queue.answered_bytes
        for number in range(rewrites):
            device.write(bytes([number]) * 4096)
        # Every other write took this path, and each of those but the first drew an event.
        assert admin_queue.answered_bytes - before >= (rewrites // 2 - 1) * RESPONSE_BYTES
        assert device.read(4096) == bytes([rewrites - 1]) * 4096
        kernel.verify(device.node, "--bsrange=512-64k", "--size=256k", "--loops=30")
        assert "nvme" not in kernel.run("dmesg")
    assert DROPPED not in service.blockd.log()
    device.unmap()


@pytest.mark.parametrize("protocol", [NVME_TCP])
def test_a_write_that_is_held_on_a_path_that_is_being_deleted_goes_to_another(start, cleanup):
    """The kernel answers no question then, and would wait 30 s for the write."""
    service = start(rdma=ADDRESSES)
    volume = service.volume(size=MIB)
    device, relay = map_through_relay(volume.attach(), cleanup)
    for path in device.paths():
        path.set_keep_alive(PATIENCE_SECONDS)
    doomed, = (path for path in device.paths()
               if f"trsvcid={relay.listener.getsockname()[1]}" in path.attribute("address"))
    write = get_a_write_held(device, relay, b"n" * 4096)
    deletion = in_background(kernel.write_once, doomed.folder / "delete_controller", "1")
    wait_until(lambda: doomed.attribute("state").startswith("deleting"), "the deletion to begin")
    device.write(b"n" * 4096)
    kernel.run("dmesg", "--clear")
    relay.release(resumes=True)
    write.result()
    deletion.result()
    assert volume.stored(4096) == b"n" * 4096 and "timeout" not in kernel.run("dmesg")


@pytest.mark.parametrize("protocol", [TCP_TLS])
def test_a_host_that_nvme_cli_has_connected_can_reconnect_after_a_rotation(service):
    attachment = service.volume().attach()
    device = attachment.map()
    for _ in range(2):
        attachment.replace_credential(force=False)
        service.map_with_berthctl("disk")
        wait_until(lambda: attachment.refresh()["spent"], "the node to see the new secrets")
        service.restart()
        device.reconnect()
        device.write(DATA)

    attachment.replace_credential(force=True)
    wait_until(lambda: not any(path.is_connected() for path in device.paths()), "the path to end")
    result = subprocess.run(service.berthctl("volume", "map", "disk", "--protocol", NVME_TCP),
                            capture_output=True, text=True)
    assert result.returncode and "disconnect them and connect again" in result.stderr


@pytest.mark.parametrize("protocol", [NVME_TCP])
def test_writes_that_span_two_huge_pages_verify(service, cleanup):
    """With its default parameters, Linux 6.1 would kill the worker."""
    pool = pathlib.Path("/proc/sys/vm/nr_hugepages")
    pool.write_text("16")
    cleanup.callback(pool.write_text, "0")
    volume, size = service.volume(), 128 * 1024
    device = volume.attach().map()
    with mmap.mmap(-1, 32 * MIB, mmap.MAP_PRIVATE | MAP_HUGETLB) as pages, \
            open(os.open(device.node, os.O_WRONLY | os.O_DIRECT), "wb", 0) as file:
        for start in range(2 * MIB - size // 2, 30 * MIB, 2 * MIB):
            pages[start:start + size] = data = os.urandom(size)
            os.pwrite(file.fileno(), memoryview(pages)[start:start + size], 0)
            assert volume.stored(size) == data


def without_tls(attachment):
    return [word for word in attachment.nvme["connect_args"] if not word.startswith("--tls")]


def with_key(attachment, key):
    """nvme-cli derives the identity from the key by itself."""
    return [*without_tls(attachment), "--tls", f"--tls-key={key}"]


@pytest.mark.parametrize("protocol", [TCP_TLS])
def test_a_listener_that_requires_tls_takes_only_the_sessions_own_key(service):
    attachment, others = service.volume().attach(), service.volume(tenant="other").attach()
    before = service.resources()
    identity = [word for word in others.nvme["connect_args"] if word.startswith("--tls")]
    for arguments in (without_tls(attachment), with_key(attachment, others.nvme["tls_key"]),
                      [*without_tls(attachment), *identity]):
        assert nvme.try_to_connect(arguments).returncode and nvme.controllers() == []
    service.await_resources(before)
    attachment.map().write(DATA)
    logs = service.blockd.log() + service.api.log()
    for secret in ("tls_key", "tls_psk", "subsystem_nqn"):
        assert attachment.nvme[secret][-20:] not in logs


@pytest.mark.nvme_secrets
@pytest.mark.parametrize("protocol", [NVME_TCP])
def test_a_host_may_choose_tls_where_it_is_optional(service, cleanup):
    cleanup.enter_context(nvme.tlshd())
    attachment = service.volume().attach()
    result = nvme.try_to_connect(with_key(attachment, attachment.nvme["tls_key"]))
    assert result.returncode == 0, result.stderr
    device = attachment.map()
    assert device.paths()[0].attribute("tls_key")
    kernel.verify(device.node, "--bsrange=512-256k", "--size=2M")
