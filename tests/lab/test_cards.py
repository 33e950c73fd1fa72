"""The node on simulated cards, with the kernel's own clients."""

import contextlib
import json
import os
import pathlib
import re
import subprocess

import pytest

from harness import kernel
from harness.cards import Card
from harness.daemons import PATIENCE_SECONDS, program, wait_until
from harness.service import ADDRESSES, NVME, Service
from harness.threads import in_background
from lab.cases import in_gate
from lab.test_health import await_paths
from lab.test_paths import await_writes

pytestmark = pytest.mark.cards

FUSED, UNFUSED, OVER_NVME = "fused", "unfused", "nvme"
EVERY_WAY = (FUSED, UNFUSED, OVER_NVME)
# What works on each card: RNBD with and without fused reads, and NVMe.
WAYS = {
    "mlx5": EVERY_WAY, "e810-roce": EVERY_WAY, "e810-iwarp": EVERY_WAY,
    "broadcom-44": (FUSED, OVER_NVME), "broadcom-47": EVERY_WAY, "broadcom-50": EVERY_WAY,
    "chelsio": EVERY_WAY, "chelsio-basic": (OVER_NVME,), "siw": (OVER_NVME,),
}
IWARP = ("e810-iwarp", "chelsio", "chelsio-basic", "siw")


@contextlib.contextmanager
def without_violations(card):
    try:
        yield
    finally:
        print("The card refused:", card.findings("refused"))
        assert card.findings("violation") == []
    assert not any(card.counts().values())


@pytest.fixture
def serve(folder, new_pool, cleanup):
    """Starts a service whose node has that card, and returns both."""
    def start(profile, rnbd=(), nvme=(), device=None, pool=None, fault=None):
        card = Card(folder, profile, device)
        if fault:
            card.flag(fault).touch()
        service = Service(folder, pool or new_pool("pool"), rdma=rnbd,
                          arguments=[f"--nvme-rdma={address}" for address in nvme])
        service.blockd.environment |= card.environment
        cleanup.enter_context(without_violations(card))
        return cleanup.enter_context(service), card
    return start


def map_new_volume(service, way):
    fields = {"protocol": NVME} if way == OVER_NVME else {"fused_reads": way == FUSED}
    return service.volume(way).attach(dedicated=True, **fields).map()


def receivers_not_ready():
    links = json.loads(kernel.run("rdma", "-j", "statistic", "show", "link"))
    return sum(link["send_rnr_err"] for link in links)


@pytest.mark.parametrize("profile", [
    in_gate(name) if name.startswith(("e810", "broadcom")) else name for name in WAYS])
def test_data_of_every_size_verifies(serve, profile):
    ways, before = WAYS[profile], receivers_not_ready()
    service, _ = serve(profile, rnbd=ADDRESSES[:1] if FUSED in ways else (), nvme=ADDRESSES[:1])
    for way in ways:
        device = map_new_volume(service, way)
        kernel.verify(device.node, "--bsrange=512-256k", "--size=2M")
        assert way == OVER_NVME or device.paths()[0].has_stayed_connected()
    assert profile not in IWARP or receivers_not_ready() == before


def check_usage(service, card, idle, idle_card):
    usage, held = service.tenant("acme").get("/v1/tenants/acme/usage"), card.counts()
    buffers = (service.blockd.memory_kib("VmPin") - idle["pinned_kib"]) * 1024
    rings = held["ring_bytes"] - idle_card["ring_bytes"]
    print(f"charged: {usage['pinned_bytes']}, buffers: {buffers}, rings: {rings}")
    assert (usage["queue_pairs"], usage["memory_regions"]) == (held["qp"], held["mr"])
    assert rings > 0 and usage["pinned_bytes"] >= buffers + rings


@pytest.mark.parametrize("profile, way", [
    (profile, way) for profile, ways in WAYS.items() for way in ways if way != UNFUSED])
def test_a_session_is_charged_in_full_loses_each_path_and_leaves_nothing(serve, profile, way):
    service, card = serve(profile, **{"nvme" if way == OVER_NVME else "rnbd": ADDRESSES})
    idle, idle_card = service.resources(), card.counts()
    device = map_new_volume(service, way)
    check_usage(service, card, idle, idle_card)

    paths = device.paths()
    with kernel.verified_load(device):
        for dropped, other in (paths, paths[::-1]):
            await_writes(dropped)
            dropped.drop()
            await_writes(other)
            dropped.restore()

    device.unmap()
    service.await_resources(idle)
    assert card.counts() == idle_card


def failure_to_map(service, name, *options):
    service.volume(name)
    result = subprocess.run(service.berthctl("volume", "map", name, "--dedicated", *options),
                            capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode
    return result.stderr


def test_a_card_that_cannot_invalidate_refuses_only_sessions_without_fused_reads(serve):
    service, _ = serve("broadcom-44", rnbd=ADDRESSES[:1])
    assert "serves only hosts that use fused reads" in service.blockd.log()
    device = service.map_with_berthctl(service.volume().name)
    failure_to_map(service, "unfused", "--no-fused-reads")
    kernel.verify(device.node, "--bs=16k", "--size=1M")
    assert device.paths()[0].has_stayed_connected()


@pytest.mark.parametrize("profile, keys, reason", [
    ("siw", "plain", "cannot write with immediate data"),
    ("chelsio-basic", "plain", "cannot write with immediate data"),
    *((profile, "per-io", "which keys=per-io needs")
      for profile in ("e810-iwarp", "broadcom-50", "chelsio"))])
def test_a_node_whose_only_port_is_unfit_for_rnbd_says_why_and_serves_nvme(
        serve, profile, keys, reason):
    service, _ = serve(profile, rnbd=[f"{ADDRESSES[0]},keys={keys}"], nvme=ADDRESSES[:1])
    assert reason in service.blockd.log()
    assert "berthctl doctor" in failure_to_map(service, "refused")
    assert map_new_volume(service, OVER_NVME).read(512) == bytes(512)


@pytest.mark.parametrize("profile", ["mlx5", "e810-roce"])
def test_keys_change_with_each_io_where_the_card_has_windows(serve, profile):
    service, card = serve(profile, rnbd=[f"{ADDRESSES[0]},keys=per-io"])
    device = service.volume().attach().map()
    assert card.counts()["mw"] > 0
    kernel.verify(device.node, "--bsrange=512-256k", "--size=3M")


@pytest.mark.parametrize("profile", ["siw", "broadcom-44"])
def test_a_wildcard_listener_gives_hosts_only_the_good_port_of_two(serve, profile):
    service, _ = serve(profile, rnbd=["0.0.0.0"], nvme=["0.0.0.0"], device="rxe1")
    assert f"RNBD on ip:{ADDRESSES[1]}: rxe1 cannot" in service.blockd.log()
    attachment = service.volume().attach()
    assert kernel.setting(attachment.line, "path") == f"ip:{ADDRESSES[0]}"
    device = attachment.map()
    assert len(device.paths()) == 1
    kernel.verify(device.node, "--bs=16k", "--size=1M")
    assert len(map_new_volume(service, OVER_NVME).paths()) == 2


@pytest.mark.parametrize("listeners", [ADDRESSES, ["0.0.0.0"]], ids=["each", "wildcard"])
@pytest.mark.parametrize("fault", ["resetting", "exhausted"])
def test_a_card_that_fails_at_the_start_serves_once_it_has_recovered(serve, listeners, fault):
    service, card = serve("mlx5", rnbd=listeners, nvme=listeners, device="rxe1", fault=fault)
    cause = "Input/output error" if fault == "resetting" else "memory"
    assert re.search(f"{ADDRESSES[1]}.*{cause}", service.blockd.log())
    await_paths(service, True, False)
    assert len(map_new_volume(service, UNFUSED).paths()) == 1

    card.flag(fault).unlink()
    await_paths(service, True, True)
    wait_until(lambda: f'protocol="nvme-rdma",address="{ADDRESSES[1]}"}} 1'
               in service.operator.get("/metrics").decode(), "NVMe's path")
    for way in (FUSED, OVER_NVME):
        device = map_new_volume(service, way)
        assert [path.is_connected() for path in device.paths()] == [True, True]
        kernel.verify(device.node, "--bs=16k", "--size=1M")


@pytest.mark.parametrize("fault, reason", [("failed-cq", "its completion queue failed"),
                                           ("failed-srq", "its receive queue failed")])
def test_a_queue_that_fails_closes_only_its_own_path(serve, cleanup, fault, reason):
    service, card = serve("mlx5", rnbd=ADDRESSES, device="rxe1")
    first, second = (map_new_volume(service, way) for way in (FUSED, UNFUSED))
    card.flag(fault).touch()
    address = "203.0.113.1/32", "dev", "roce1"
    kernel.run("ip", "address", "add", *address)
    cleanup.callback(kernel.run, "ip", "address", "delete", *address)

    service.await_log(reason)
    other, failed = first.paths()
    wait_until(lambda: not failed.has_stayed_connected(), "the host to learn of it")
    kernel.verify(first.node, "--bs=16k", "--size=1M")
    assert all(path.has_stayed_connected() for path in (other, *second.paths()))


@pytest.mark.parametrize("profile, device, results, remedy", [
    ("e810-iwarp", None, ["ok", "ok"], None),
    ("broadcom-44", None, ["warning", "warning"], "rdma-core"),
    ("siw", "rxe1", ["ok", "warning"], "serve NVMe"),
    ("siw", None, ["failure", "failure"], "serve NVMe")])
def test_doctor_says_what_each_port_can_serve(folder, profile, device, results, remedy):
    card = Card(folder, profile, device)
    (folder / "blockd.conf").write_text(
        f"state_dir = a\ncontrol = b\npool = default={folder}\nrdma = 0.0.0.0\nnvme_rdma = 0.0.0.0")
    output = subprocess.run(
        [program("berthctl"), "doctor", "server", "--config-dir", folder, "--json"],
        env=os.environ | card.environment, capture_output=True, timeout=PATIENCE_SECONDS).stdout
    found = [each for each in json.loads(output)["findings"] if each["check"] == "card"]
    assert [each["result"] for each in found] == [*results, "ok", "ok"]
    assert all(remedy in each["fix"] for each in found if each["fix"])
    assert card.findings("violation") == []


@pytest.mark.parametrize("profile", ["late-sends-iwarp", "late-sends-roce"])
def test_an_nvme_host_finds_a_receive_though_answers_complete_late(serve, profile):
    service, _ = serve(profile, nvme=ADDRESSES[:1])
    # A device's first path has it probed, with a SEND that finds no receive on RoCE.
    map_new_volume(service, OVER_NVME)
    before = receivers_not_ready()
    attachment = service.volume().attach(protocol=NVME)
    # If its connection breaks, the kernel waits for a minute.
    mapping = in_background(attachment.map)
    wait_until(lambda: mapping.done() or receivers_not_ready() > before, "the map")
    assert receivers_not_ready() == before
    assert mapping.result().read(512) == bytes(512)


def test_an_nvme_host_finds_receives_for_a_full_queue_on_iwarp(serve):
    before = receivers_not_ready()
    service, _ = serve("e810-iwarp", nvme=ADDRESSES[:1])
    device = map_new_volume(service, OVER_NVME)
    kernel.verify(device.node, "--bs=512", "--size=4M", "--iodepth=512", "--iodepth_batch=512")
    assert receivers_not_ready() == before


def await_silence(card):
    wait_until(lambda: any("silent" in each for each in card.findings("refused")), "a silent peer")


@pytest.mark.invariant(6)
def test_an_accept_that_waits_for_its_peer_holds_up_no_other_host(serve):
    service, card = serve("e810-iwarp", rnbd=ADDRESSES[:1], nvme=ADDRESSES[:1])
    held = service.volume("held").attach("h2")
    with card.silent_peers():
        mapping = in_background(held.map)
        await_silence(card)
        assert map_new_volume(service, OVER_NVME).read(512) == bytes(512)
        assert not mapping.done()
    assert mapping.result().read(512) == bytes(512)


@pytest.mark.invariant(6)
def test_a_peer_that_never_finishes_closing_holds_up_no_other_host(serve):
    service, card = serve("chelsio", rnbd=ADDRESSES[:1])
    idle = card.counts()
    device = map_new_volume(service, FUSED)
    with card.silent_peers():
        device.unmap()
        await_silence(card)
        other = map_new_volume(service, UNFUSED)
        assert other.read(512) == bytes(512)
    other.unmap()
    wait_until(lambda: card.counts() == idle, "the paths to be freed")


@pytest.mark.invariant(2)
@pytest.mark.parametrize("needs_stable_writes", [False, True])
def test_an_iwarp_host_cannot_change_a_write_under_a_disk_that_reads_it_twice(
        serve, stallable_pool, needs_stable_writes):
    [below] = pathlib.Path(kernel.dm_node("slow").replace("/dev", "/sys/block"), "slaves").iterdir()
    (below / "queue/stable_writes").write_text(str(int(needs_stable_writes)))
    service, card = serve("e810-iwarp", nvme=ADDRESSES[:1], pool=stallable_pool)
    (below / "queue/stable_writes").write_text("0")
    volume = service.volume()
    device = volume.attach(protocol=NVME).map()
    data = os.urandom(16384)
    with kernel.stalled("slow"):
        writing = in_background(device.write, data)
        wait_until(lambda: volume.client.get(volume.route)["health"] == "stalled", "the write")
        assert card.replace_as_a_peer(service.blockd.process.pid, data, b"late") == 1
    writing.result()
    assert device.read(16384) == (data if needs_stable_writes else b"late" + data[4:])
