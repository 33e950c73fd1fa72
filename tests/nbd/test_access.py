"""Who gets in, and for how long."""

import struct
import subprocess

import nbd
import pytest

from harness.daemons import PATIENCE_SECONDS
from harness.export import errno_of
from harness.raw_nbd import ACK, OPTION_STARTTLS, RawClient, option
from harness.threads import at_once

STARTTLS = struct.pack(">I", 3) + option(OPTION_STARTTLS)
STARTTLS_ACK = struct.pack(">III", OPTION_STARTTLS, ACK, 0)


def negotiating(export):
    handle = export.handle()
    handle.set_opt_mode(True)
    return export.connect(handle)


def refusal_of(handle, name):
    handle.set_export_name(name)
    return errno_of(handle.opt_go)


def test_listing_reveals_nothing(export):
    handle, names = negotiating(export), []
    handle.opt_list(lambda name, description: names.append(name))
    assert names == []


def test_only_the_whole_name_lets_in_and_none_is_logged(start):
    service = start(arguments=["--log-level", "debug"])
    ours, theirs = service.volume().export(), service.volume(tenant="rival").export()
    handle = negotiating(ours)
    for name in ["", ours.id, ours.volume.id, ours.name[:-1], ours.name + "0", "x" * 4000,
                 ours.name.replace(ours.id, theirs.id)]:
        assert refusal_of(handle, name) == "ENOENT"
    assert refusal_of(handle, ours.name) is None
    service.await_log("its export name is wrong", 7)
    logs = service.blockd.log() + service.api.log()
    assert ours.name[-32:-1] not in logs and ours.tls["key"] not in logs


def test_tenants_see_only_their_own_data(service):
    ours, theirs = (service.volume(tenant=name).export().connect() for name in ("acme", "rival"))
    theirs.pwrite(b"secret!!" * 512, 0)
    assert ours.pread(4096, 0) == bytes(4096)
    theirs.shutdown()
    assert service.volume("later").export().connect().pread(4096, 0) == bytes(4096)


def test_a_reader_cannot_change_anything(service):
    volume = service.volume()
    volume.export().connect().pwrite(b"x" * 512, 0)
    reader = volume.export(mode="ro").connect()
    assert reader.is_read_only()
    for action, what in (reader.pwrite, bytes(512)), (reader.trim, 512), (reader.zero, 512):
        assert errno_of(action, what, 0) == "EPERM"
    assert reader.pread(512, 0) == b"x" * 512


def test_of_two_writers_that_attach_at_once_none_fails_for_the_order(service):
    volume, client = service.volume(), service.tenant("acme")
    route = f"{volume.route}/attachments"

    def attach(mode):
        return client.request("POST", route, {"protocol": "nbd", "mode": mode}).body.get("code")

    for _ in range(30):
        assert at_once(attach, ["rw", "migration"]) in ([None, None], ["writer_conflict", None])
        client.delete(route)


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_a_detach_ends_the_connections_and_the_name_for_good(start, transport):
    service = start(transport)
    old = service.volume().export()
    handles = [old.connect() for _ in range(3)]
    old.detach()
    for handle in handles:
        assert errno_of(handle.pwrite, b"x" * 512, 0)
    new = old.volume.export()
    service.restart()
    assert errno_of(old.connect) == "ENOENT"
    assert new.connect().pread(512, 0) == bytes(512)


@pytest.mark.invariant(5)
@pytest.mark.any_pool
def test_nothing_lands_after_a_detach_under_load(export):
    handle = export.connect()
    buffer = nbd.Buffer.from_bytearray(bytearray(b"x" * 4096))
    for page in range(1000):
        handle.aio_pwrite(buffer, page * 4096)
    handle.poll(-1)
    export.detach()
    at_detach = export.volume.stored(1000 * 4096)
    while handle.aio_in_flight() and not errno_of(handle.poll, -1):
        pass
    assert export.volume.stored(1000 * 4096) == at_detach


def test_the_name_and_the_key_outlast_a_crash_without_the_api(start):
    service = start("tls")
    export = service.volume().export()
    export.connect().pwrite(b"x" * 512, 0)
    service.api.stop()
    service.blockd.kill()
    service.blockd.start()
    assert export.connect().pread(512, 0) == b"x" * 512


@pytest.mark.parametrize("handshake_flags", [0, nbd.HANDSHAKE_FLAG_MASK])
def test_a_listener_that_requires_tls_serves_nothing_without(start, handshake_flags):
    export = start("tls").volume().export()
    handle = export.handle()
    handle.set_handshake_flags(handshake_flags)
    refusal = errno_of(handle.connect_uri, f"nbd://{export.address()}/{export.name}")
    assert refusal == "ENOTSUP" if handshake_flags else refusal


def test_a_wrong_key_and_another_attachments_key_are_refused(start):
    service = start("tls")
    ours, theirs = service.volume().export(), service.volume(tenant="rival").export()
    assert refusal_of(negotiating(ours), theirs.name) == "ENOENT"
    service.await_log("its TLS key is another attachment's")
    ours.key_file.write_text(f"{ours.id}:{theirs.tls['key']}\n")
    assert errno_of(ours.connect)
    service.await_log("its TLS handshake failed: its key is wrong")


def shake_hands(export, *options):
    """With GnuTLS's own client, which can be told what to offer."""
    host, port = export.address().split(":")
    with subprocess.Popen(["gnutls-cli", "--starttls", "--port", port, host, *options],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        for line, answer in [(b"", b"IHAVEOPT"), (STARTTLS, STARTTLS_ACK)]:
            client.stdin.write(line)
            client.stdin.flush()
            seen = b""
            while answer not in seen:
                assert (piece := client.stdout.read1())
                seen += piece
        client.communicate(timeout=PATIENCE_SECONDS)


def test_the_log_blames_the_key_only_when_it_is_wrong(start):
    service = start("tls")
    export = service.volume().export()
    right, wrong = f"--pskkey={export.tls['key']}", f"--pskkey={'00' * 32}"
    user, old_tls = f"--pskusername={export.id}", "--priority=NORMAL:-VERS-TLS1.3:+ECDHE-PSK"
    for options, cause in [
            ((user, right, "--sni-hostname=node_1"), "it sent a server name that TLS forbids"),
            (("--pskusername=qemu", right, old_tls), "its username is not an attachment's ID"),
            ((), "it offered no pre-shared key")]:
        shake_hands(export, *options)
        service.await_log(f"its TLS handshake failed: {cause}")
    RawClient(export).greet().send(option(OPTION_STARTTLS)).socket.close()
    service.await_log("it left")
    assert "key is wrong" not in service.blockd.log()
    shake_hands(export, user, wrong, old_tls)
    service.await_log("its key is wrong")


def test_tls_can_be_used_where_it_is_optional(export):
    handle = export.handle()
    handle.connect_uri(
        f"nbds://{export.id}@{export.address()}/{export.name}?tls-psk-file={export.key_file}")
    assert handle.get_tls_negotiated() and handle.pread(512, 0) == bytes(512)


@pytest.mark.own_pools
def test_a_volume_whose_file_is_gone_answers_with_errors(service, export):
    export.volume.file.unlink()
    service.restart()
    handle = export.connect()
    assert errno_of(handle.pread, 512, 0) == errno_of(handle.flush) == "EIO"
