"""gRPC itself, the Identity service, and many calls at once."""

import contextlib
import signal
import socket
import struct
import subprocess

import grpc
import pytest

from harness import csi, rest
from harness.daemons import PATIENCE_SECONDS, freeze, program, wait_until
from harness.sockets import allow_many_descriptors, is_readable

PROBE = "/csi.v1.Identity/Probe"


def features(response):
    return [item.feature.type for item in response.capabilities if item.HasField("feature")]


def test_it_says_what_it_is_and_can_do(plugin):
    info = plugin.GetPluginInfo()
    assert info.name == "berth.csi"
    assert subprocess.check_output([program("berth-csi"), "--version"], text=True).split() == [
        "berth-csi", info.vendor_version]
    own = plugin.GetPluginCapabilities()
    assert features(own) == [1] and own.capabilities[1].expansion.type == 1
    assert features(plugin.ControllerGetCapabilities()) == list(range(1, 16))
    assert "--node" in plugin.refuses("UNIMPLEMENTED", "NodeGetInfo")
    plugin.refuses("UNIMPLEMENTED", "CreateVolumeGroupSnapshot")


@pytest.mark.parametrize("code, words, request_bytes, compression", [
    ("INTERNAL", "not a message", b"\x0a\x7fshort", None),
    ("RESOURCE_EXHAUSTED", "128 KiB", bytes(128 * 1024 + 1), None),
    ("UNIMPLEMENTED", "compressed", bytes(4096), grpc.Compression.Gzip),
], ids=["broken", "large", "compressed"])
def test_a_bad_request_fails_only_its_call(plugin, code, words, request_bytes, compression):
    with pytest.raises(grpc.RpcError) as caught:
        plugin.channel.unary_unary(PROBE)(request_bytes, PATIENCE_SECONDS, compression=compression)
    assert caught.value.code().name == code and words in caught.value.details()
    unknown_field = b"\x7a\xfc\xff\x07" + bytes(128 * 1024 - 4)
    assert plugin.channel.unary_unary(PROBE)(unknown_field, PATIENCE_SECONDS) == b"\x0a\x02\x08\x01"


def test_a_call_has_one_message(plugin):
    for count in (0, 2):
        with pytest.raises(grpc.RpcError, match="not one whole message"):
            plugin.channel.stream_unary(PROBE)(iter([b""] * count), PATIENCE_SECONDS)


def test_a_reply_may_outgrow_the_windows_and_the_socket(plugin, create):
    context = {"volume_context": {"large": "x" * 120000}}
    calls = [plugin.begin("ValidateVolumeCapabilities", volume_id=handle, **context,
                          volume_capabilities=[csi.block()]) for handle in [create()] * 20]
    for call in calls:
        assert csi.as_dict(call.result().confirmed.volume_context) == context["volume_context"]


def frame(kind, flags, stream, payload):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def test_the_authority_may_be_a_path_as_go_sends_it(plugin):
    headers = b"".join(b"\0%c%s%c%s" % (len(name), name, len(value), value) for name, value in [
        (b":method", b"POST"), (b":scheme", b"http"), (b":path", PROBE.encode()),
        (b":authority", b"/csi/csi.sock"), (b"content-type", b"application/grpc+proto")])
    with rest.connect(plugin.address) as stream:
        stream.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b"")
                       + frame(1, 4, 1, headers) + frame(0, 1, 1, bytes(5)))
        answer = b""
        while b"\x0a\x02\x08\x01" not in answer:
            answer += stream.recv(4096) or pytest.fail("it has hung up")


def has_ended(stream):
    with contextlib.suppress(ConnectionResetError):
        while stream.recv(4096):
            pass
    return True


def test_a_stranger_is_dropped(plugin):
    with rest.connect(plugin.address) as stream:
        stream.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert has_ended(stream)


def test_it_takes_a_connection_for_each_call_and_further_ones_wait(service):
    allow_many_descriptors()
    plugin = csi.controller(service)
    plugin.command = ["prlimit", "--nofile=1024:", *plugin.command]
    with plugin, contextlib.ExitStack() as stack:
        *served, waiting = [stack.enter_context(rest.connect(plugin.address)) for _ in range(1024)]
        assert all(stream.recv(1, socket.MSG_PEEK) for stream in served)
        assert plugin.Probe().ready.value and "have to wait" in plugin.log()
        assert not is_readable(waiting)
        served[0].close()
        assert waiting.recv(1)


def test_waiting_calls_block_no_others_and_a_second_one_is_aborted(service, plugin, create):
    handles = [create(f"v{index}") for index in range(40)]
    freeze(service.api.process)
    try:
        pairs = [[plugin.begin("DeleteVolume", volume_id=handle) for _ in range(2)]
                 for handle in handles]
        wait_until(lambda: all(a.done() or b.done() for a, b in pairs), "one of each pair")
        assert [call.code().name for pair in pairs for call in pair if call.done()] == [
            "ABORTED"] * len(handles)
        plugin.refuses("ABORTED", "ControllerUnpublishVolume", volume_id=handles[0])
        assert plugin.Probe().ready.value
    finally:
        service.api.process.send_signal(signal.SIGCONT)
    assert all(sorted(call.code().name for call in pair) == ["ABORTED", "OK"] for pair in pairs)
    assert not plugin.ListVolumes().entries


def test_it_stops_although_a_call_waits_and_refuses_a_socket_in_use(service, plugin):
    second = subprocess.run(
        plugin.command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert second.returncode == 1 and "the socket is in use" in second.stderr
    freeze(service.api.process)
    try:
        call = plugin.begin("ListVolumes")
        plugin.Probe()
        plugin.stop()
    finally:
        service.api.process.send_signal(signal.SIGCONT)
    assert call.code() != grpc.StatusCode.OK and not plugin.socket.exists()
