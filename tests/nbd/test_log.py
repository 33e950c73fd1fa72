"""No tenant fills the node's log, or crowds out other lines."""

import contextlib
import re
import threading

import pytest

from harness.contents import await_available, snapshot
from harness.raw_nbd import RawClient, transmitting
from harness.service import MIB
from harness.threads import in_background

pytestmark = pytest.mark.invariant(9)
BURST = 1000
MALFORMED = b"not a request".ljust(28)


@pytest.fixture
def service(start):
    return start("unix")


def left_out(service, subject):
    return sum(map(int, re.findall(f"left out (\\d+) lines about {subject}", service.blockd.log())))


def break_connections(export, count):
    for _ in range(count):
        transmitting(export).send(MALFORMED).await_hang_up()


def flood(service, cause_lines, is_logged):
    """Goes on until lines have been left out, however slow the machine is. Returns how many it
    has caused."""
    for count in range(100, 20 * BURST, 100):
        cause_lines(100)
        if service.blockd.log().count(is_logged) <= count - 200:
            return count
    pytest.fail("no line has been left out")


def test_a_tenants_connections_use_up_only_its_own_lines_and_the_rest_are_counted(service):
    noisy, quiet = (service.volume(tenant=tenant).export() for tenant in ("noisy", "quiet"))
    noisy_id = service.operator.get("/v1/tenants/noisy")["id"]
    count = flood(service, lambda count: break_connections(noisy, count), f"to {noisy.id}")
    break_connections(quiet, 50)
    RawClient(quiet).socket.close()
    service.await_log(f"lines about {noisy_id}")
    service.blockd.stop()
    log = service.blockd.log()
    assert log.count(f"to {noisy.id}") + left_out(service, noisy_id) == count
    assert log.count(f"to {noisy.id}") > BURST - 10
    assert log.count(f"to {quiet.id}") == 50
    assert "it left during the negotiation" in log and "info: stopping" in log


def test_strangers_use_up_no_tenants_lines(service):
    export = service.volume().export()

    def knock(count):
        for _ in range(count):
            RawClient(export).greet().send(MALFORMED).await_hang_up()

    count = flood(service, knock, "does not speak NBD")
    break_connections(export, 50)
    service.blockd.stop()
    log = service.blockd.log()
    assert log.count("does not speak NBD") + left_out(service, "unknown NBD clients") == count
    assert log.count(f"to {export.id}") == 50


@contextlib.contextmanager
def lines_used_up(service, export):
    stopping = threading.Event()

    def go_on():
        while not stopping.is_set():
            break_connections(export, 1)

    flood(service, lambda count: break_connections(export, count), f"to {export.id}")
    breaker = in_background(go_on)
    try:
        yield
    finally:
        stopping.set()
        breaker.result()


def make_every_change(service):
    volume = service.volume("changing", MIB)
    volume.export().detach()
    snapshot_route = snapshot(volume)
    volume.client.expect(202, "POST", f"{volume.route}/move", {"pool": "other"})
    await_available(volume.client, volume.route)
    volume.client.delete(snapshot_route)
    volume.client.delete(volume.route)


def test_every_kind_of_change_is_charged_to_its_tenant(start, folder):
    (folder / "other").mkdir()
    service = start("unix", ["--pool", f"other={folder}/other"])
    lines = ["stored mov_", *(f"{verb} {kind}_" for verb in ("stored", "removed")
                              for kind in ("vol", "snp", "ses", "att"))]
    make_every_change(service)
    assert all(line in service.blockd.log() for line in lines)
    with lines_used_up(service, service.volume().export()):
        start_of_changes = len(service.blockd.log())
        # A few lines a second still get through.
        for rounds in range(1, 20):
            make_every_change(service)
            log = service.blockd.log()[start_of_changes:]
            if not (always_logged := [line for line in lines if log.count(line) >= rounds]):
                break
        assert not always_logged
        assert f"stored {service.volume(tenant='quiet').id}" in service.blockd.log()
