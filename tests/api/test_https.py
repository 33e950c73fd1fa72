"""HTTPS, as curl and gnutls-cli see it."""

import shutil
import signal
import socket
import subprocess
import sys

import pytest

from harness import certificates
from harness.daemons import PATIENCE_SECONDS, Api, free_port

UNTRUSTED = 60  # curl's exit status

# Opens a connection from one address, 1,024 from another and then one more, and prints which of
# them are closed.
CROWD = """
import resource, select, socket, ssl
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
streams = [socket.create_connection(("192.0.2.1", 7420), source_address=(source, 0))
           for source in ["192.0.2.3"] + ["192.0.2.2"] * 1025]
last = ssl._create_unverified_context().wrap_socket(streams.pop())
watch = select.poll()
for stream in streams:
    watch.register(stream, select.POLLIN)
closed = dict(watch.poll())
print(*(index for index, stream in enumerate(streams) if stream.fileno() in closed))
"""


@pytest.fixture
def api(folder):
    """It has yet to start. It serves a copy of first.pem."""
    live = folder / "live.pem", folder / "live.key"
    for source, target in zip(certificates.make(folder, "first"), live):
        shutil.copy(source, target)
    return Api(folder, folder / "no-node", f"127.0.0.1:{free_port()}",
               ["--tls-cert", live[0], "--tls-key", live[1]])


def curl(api, trusted, scheme="https"):
    return subprocess.run(
        ["curl", "-sf", "--noproxy", "*", "--cacert", trusted, "-H",
         f"Authorization: Bearer {api.operator().token}", f"{scheme}://{api.address}/v1/tenants"],
        capture_output=True, text=True)


def reload(api, words):
    count = api.log().count(words)
    api.process.send_signal(signal.SIGHUP)
    api.await_log(words, count + 1)


def test_sighup_takes_a_new_certificate_and_keeps_the_old_one_over_a_broken_pair(api, folder):
    first, (second, key) = folder / "first.pem", certificates.make(folder, "second")
    with api:
        assert '"items"' in curl(api, first).stdout
        assert curl(api, second).returncode == UNTRUSTED
        shutil.copy(second, folder / "live.pem")
        reload(api, "keeping the old settings")
        assert curl(api, first).returncode == 0
        shutil.copy(key, folder / "live.key")
        reload(api, "read the settings again")
        assert [curl(api, each).returncode for each in (first, second)] == [UNTRUSTED, 0]


def test_plain_http_and_old_protocols_are_refused(api, folder):
    def shakes_hands(version):
        return subprocess.run(
            ["gnutls-cli", "--insecure", "--priority", f"NORMAL:-VERS-ALL:+VERS-TLS{version}",
             "--port", api.address.split(":")[1], "127.0.0.1"],
            stdin=subprocess.DEVNULL, capture_output=True).returncode == 0

    with api:
        assert curl(api, folder / "first.pem", "http").returncode != 0
        assert [version for version in ("1.0", "1.1", "1.2", "1.3") if shakes_hands(version)] == [
            "1.2", "1.3"]


def test_a_handshake_that_stalls_is_cut_off(api, folder):
    with api, socket.create_connection(api.address.split(":"), PATIENCE_SECONDS) as stalled:
        stalled.sendall(b"\x16\x03\x01\x02\x00")
        assert curl(api, folder / "first.pem").returncode == 0
        assert b"HTTP" not in stalled.makefile("rb").read()


def test_a_crowd_at_one_address_keeps_out_nobody_there_or_elsewhere(folder):
    """In a network namespace, so that the listener is not a local one."""
    certificate, key = certificates.make(folder, "server")
    api = Api(folder, folder / "no-node", None,
              ["--listen", "192.0.2.1:7420", "--tls-cert", certificate, "--tls-key", key])
    api.command = ["unshare", "--map-root-user", "--net", "sh", "-ec",
                   'ip link set lo up; ip address add 192.0.2.1/24 dev lo; exec "$@"', "sh",
                   *api.command]
    with api:
        answer = subprocess.check_output(
            ["nsenter", f"--target={api.process.pid}", "--user", "--net", "--preserve-credentials",
             sys.executable, "-c", CROWD], text=True, timeout=PATIENCE_SECONDS)
    assert answer == "1 2\n"


def test_a_pair_as_windows_saves_it_works(api, folder):
    for path in (folder / "live.pem", folder / "live.key"):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    with api:
        assert curl(api, folder / "first.pem").returncode == 0


@pytest.mark.parametrize("damage, words", [
    (lambda key: key.unlink(), "No such file"),
    (lambda key: key.write_text("hello"), "unencrypted key, in PEM"),
    (lambda key: shutil.copy(certificates.make(key.parent, "other")[1], key), "do not match"),
])
def test_a_bad_pair_stops_the_start_with_its_cause(api, folder, damage, words):
    damage(folder / "live.key")
    result = subprocess.run(api.command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == 2 and words in result.stderr
