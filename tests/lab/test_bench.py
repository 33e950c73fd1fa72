"""berthctl bench, with the kernel's clients."""

import json
import os
import re
import signal
import subprocess

import pytest

from harness import kernel, nvme
from harness.agent import RUN_STATE, Agent, stacks
from harness.api_proxy import api_proxy, needing_fused_reads
from harness.daemons import PATIENCE_SECONDS, wait_until
from harness.service import ADDRESSES, MIB, NVME, NVME_TCP, RNBD, TCP_TLS
from lab.cases import ON_FILES, OVER_ALL, OVER_RDMA, in_gate

pytestmark = pytest.mark.host

KERNEL_FUSES = not os.uname().release.startswith("6.1.")
SIZE, VOLUMES = 4 * MIB, "/v1/tenants/acme/volumes"
PLAIN = "--no-fused-reads"


@pytest.fixture
def service(start):
    service = start(rdma=ADDRESSES, arguments=["--nbd", "127.0.0.1"])
    service.tenant("acme")
    return service


@pytest.fixture
def launch(service, protocol, cleanup):
    def launch_bench(*options, duration="1s", edit=None, token=None):
        """`edit` sees and may change each answer of the API."""
        command = service.berthctl("bench", "--protocol", protocol, "--size", str(SIZE),
                                   "--duration", duration, *options)
        if edit:
            address, _ = cleanup.enter_context(api_proxy(service, edit))
            command[command.index("--api") + 1] = address
        if token:
            (service.folder / "bench.token").write_text(token)
            command[command.index("--token-file") + 1] = service.folder / "bench.token"
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                   text=True)
        cleanup.callback(process.kill)
        return process
    return launch_bench


def finish(process, status=0):
    output, errors = process.communicate(timeout=5 * PATIENCE_SECONDS)
    assert process.returncode == status and "Sanitizer" not in errors, output + errors
    return output, errors


def report_of(process, status=0):
    return json.loads(finish(process, status)[0])


def results(items):
    return [item["result"] for item in items]


def names(service):
    return {volume["name"] for volume in service.operator.items(VOLUMES)}


def disks():
    in_use = [pid.parent.name for pid in kernel.SYS_BLOCK.glob("nbd*/pid")]
    return {device.name for device in kernel.devices() + nvme.devices()} | set(in_use)


def assert_nothing_is_left(service):
    wait_until(lambda: not names(service) and not disks(), "the volume and its device to go")
    assert not service.operator.items("/v1/tenants/acme/deleted-volumes")
    assert not nvme.controllers() and not list(kernel.SYS_SESSIONS.glob("*"))
    assert not list(RUN_STATE.glob("*/att_*"))


def await_load(process, service, *other_names):
    """Returns the name of the scratch volume, once a timed load runs on it."""
    assert any("measuring" in line for line in process.stderr)
    [name] = names(service) - set(other_names)

    def written():
        io = service.operator.get(f"{VOLUMES}/{name}/usage")["io"]
        return io["write"]["total"]["bytes"] if io else 0

    wait_until(lambda: written() > 2 * SIZE, "the load")
    return name


def at_each_usage(action):
    """The bench asks for the volume's usage before and after each timed load."""
    def edit(text):
        if "io" in json.loads(text):
            action()
        return text
    return edit


@pytest.mark.parametrize("protocol", [in_gate(RNBD), NVME, NVME_TCP, TCP_TLS, "nbd"])
def test_it_verifies_each_path_and_measures_and_leaves_nothing(service, launch, protocol):
    service.operator.expect(200, "PATCH", "/v1/tenants/acme", {"keep_deleted_seconds": 3600})
    output, errors = finish(launch("--json"))
    report = json.loads(output)
    assert (report["format"], report["passed"], report["error"]) == (1, True, None)
    assert report["host"]["kernel"] == os.uname().release
    assert report["node"]["version"] == report["berth_version"]
    ports = {port["name"]: port for port in report["host"]["rdma_ports"]}
    assert ports["rxe0/1"]["link_layer"] == "Ethernet" and ports["rxe0/1"]["mtu"] >= 1500

    fused = ["passed" if KERNEL_FUSES else "skipped"] if protocol == RNBD else []
    assert results(report["modes"]) == ["passed", *fused]
    addresses = ["127.0.0.1"] if protocol == "nbd" else ADDRESSES
    for mode in report["modes"][:1 + KERNEL_FUSES]:
        for address, path in zip(addresses, mode["paths"], strict=True):
            [traffic] = path["traffic"]
            assert re.search(rf"{address}\b", path["address"]) and path["result"] == "passed"
            assert protocol == "nbd" or re.search(rf"{address}\b", traffic["addresses"])
            assert traffic["tls"] == (protocol is TCP_TLS)
            assert min(traffic["read_bytes"], traffic["written_bytes"]) >= SIZE
        assert len(mode["traffic"]) == len(addresses) and len(mode["loads"]) == 6
        for load in mode["loads"]:
            assert load["operations"] > 0 and load["qos_bound"] is False
            assert 0 < load["latency_us"]["p50"] <= load["latency_us"]["max"]

    # Tokens, session names, NQNs, export names and keys all have a long run of such characters.
    assert not re.search(r"[A-Za-z0-9+/]{20}|nqn|DHHC", output + errors)
    assert_nothing_is_left(service)


@OVER_RDMA
def test_a_path_that_fails_is_named_and_the_other_is_measured(service, launch):
    def misdirect(text):
        text = re.sub(r"dest_port=\d+( path=ip:192.0.2.129)", r"dest_port=999\1", text)
        return re.sub(r'("192.0.2.129", "port": )\d+', r"\g<1>999", text)

    output, errors = finish(launch("--json", PLAIN, edit=misdirect), 1)
    mode = json.loads(output)["modes"][0]
    assert results([mode, *mode["paths"]]) == ["failed", "passed", "failed"]
    assert "192.0.2.129 port 999 has failed" in errors
    assert (len(mode["loads"]), len(mode["traffic"])) == (6, 1)
    assert_nothing_is_left(service)


@pytest.mark.parametrize("protocol", [NVME])
def test_a_path_that_passed_and_then_does_not_connect_fails_the_run(service, launch, cleanup):
    attachments, address = set(), (f"{ADDRESSES[1]}/25", "dev", "roce1")

    def lose_the_address_after_the_checks(text):
        """One attachment lists the paths, one checks each, and the next is for the loads."""
        new = set(re.findall(r'"(att_\w+)"', text)) - attachments
        if new and len(attachments) == 1 + len(ADDRESSES):
            kernel.run("ip", "address", "delete", *address)
            cleanup.callback(kernel.run, "ip", "address", "add", *address)
        attachments.update(new)
        return text

    [mode] = report_of(launch("--json", edit=lose_the_address_after_the_checks), 1)["modes"]
    assert results([mode, *mode["paths"]]) == ["failed", "passed", "passed"]
    assert (mode["reason"], mode["loads"]) == ("the kernel has connected 1 of 2 paths", [])
    assert_nothing_is_left(service)


@OVER_RDMA
def test_a_path_that_drops_under_load_is_named_even_if_it_comes_back(service, launch):
    dropped = []

    def drop_once():
        if not dropped:
            [device] = kernel.devices() + nvme.devices()
            dropped.append(device.paths()[1])
            dropped[0].drop()
            dropped[0].restore()

    errors = finish(launch(PLAIN, edit=at_each_usage(drop_once)), 1)[1]
    assert re.search(r"the path \S*192.0.2.129\S* has lost its connection", errors)
    assert_nothing_is_left(service)


@ON_FILES
def test_wrong_data_fails_the_run(service, launch):
    def damage():
        [file] = service.blockd.pool.glob("vol_*")
        with file.open("r+b", buffering=0) as volume:
            os.pwrite(volume.fileno(), b"not what was written", 8200)
            os.fsync(volume.fileno())

    report = report_of(launch("--json", PLAIN, edit=at_each_usage(damage)), 1)
    assert not report["passed"]
    assert "wrong data: the 4 KiB at byte 8192 hold damaged data" in report["error"]
    assert_nothing_is_left(service)


def test_a_node_that_needs_fused_reads_refuses_only_the_plain_mode(service, launch):
    sessions = set()
    look = at_each_usage(lambda: sessions.update(map(kernel.Device.session_name, kernel.devices())))
    report = report_of(launch("--json", edit=lambda text: look(needing_fused_reads(text))),
                       0 if KERNEL_FUSES else 1)
    assert [name.endswith("-fused") for name in sessions] == [True] * KERNEL_FUSES
    assert results(report["modes"]) == ["refused", "passed" if KERNEL_FUSES else "skipped"]
    assert "rdma-core 47" in report["modes"][0]["reason"]
    assert_nothing_is_left(service)


@pytest.mark.one_kernel
def test_a_tenant_with_one_session_is_told_that_its_limit_bounds_the_figures(service, launch):
    service.operator.expect(200, "PATCH", "/v1/tenants/acme", {
        "qos": {"iops": {"limit": 50}}, "quota": {"sessions": 1}})
    output = finish(launch(PLAIN, token=service.tenant("acme").token))[0]
    assert "With plain reads: passed" in output and "With fused reads: skipped" in output
    assert "QoS, and not the fabric, bounds" in output


@pytest.mark.parametrize("protocol, number", [
    (RNBD, signal.SIGINT), (NVME, signal.SIGTERM), ("nbd", signal.SIGINT)])
def test_a_signal_ends_the_run_cleanly(service, launch, number):
    process = launch("--json", duration="5m")
    await_load(process, service)
    process.send_signal(number)
    report = report_of(process, 1)
    assert (report["error"], results(report["modes"])) == ("interrupted", ["unfinished"])
    assert_nothing_is_left(service)


@OVER_ALL
def test_the_next_run_removes_what_a_killed_one_left_and_spares_a_live_one(service, launch):
    killed = launch(duration="5m")
    leftover = await_load(killed, service)
    killed.send_signal(signal.SIGSTOP)
    [left_disk] = disks()

    living = launch(duration="5m")
    alive = await_load(living, service, leftover)
    living.send_signal(signal.SIGSTOP)
    assert names(service) == {leftover, alive} and left_disk in disks()
    killed.kill()
    killed.wait()

    last = launch(duration="5m")
    assert f"removing {leftover}" in last.stderr.readline()
    await_load(last, service, leftover, alive)
    assert names(service) & {leftover, alive} == {alive} and len(disks()) == 2
    for process in (last, living):
        process.terminate()
        process.send_signal(signal.SIGCONT)
        assert "With plain reads: unfinished" in finish(process, 1)[0]
    assert_nothing_is_left(service)


@pytest.mark.one_kernel
@OVER_ALL
def test_a_node_that_dies_ends_the_run_and_leaves_no_device(service, launch, protocol):
    """Only RNBD's IO fails. The other cases take the minute after which a load gives up."""
    process = launch(PLAIN, duration="5m")
    name = await_load(process, service)
    service.blockd.kill()
    output, errors = finish(process, 6)
    assert ("a write of" if protocol == RNBD else "no IO has completed") in output
    assert f"the volume {name} may be left" in errors and not disks()

    service.blockd.start()
    service.await_pool()
    process = launch(duration="5m")
    await_load(process, service, name)
    process.terminate()
    finish(process, 1)
    assert_nothing_is_left(service)


@pytest.mark.parametrize("depth", [128, 4])
def test_a_stalled_pool_does_not_keep_the_device_mapped(start, stallable_pool, cleanup, depth):
    """With the short queue, some of the bench's IO waits in the kernel for a place in it."""
    service = start(pool=stallable_pool, arguments=["--queue-depth", depth])
    service.tenant("acme")
    process = subprocess.Popen(
        service.berthctl("bench", "--size", str(SIZE), "--duration", "5m", PLAIN),
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    cleanup.callback(process.kill)
    name = await_load(process, service)
    with kernel.stalled("slow"):
        wait_until(lambda: service.operator.get(f"{VOLUMES}/{name}")["health"] == "stalled",
                   "the stall")
        process.terminate()
        # The name goes before the unmap waits for IO, and the session only after that.
        wait_until(lambda: not list(kernel.SYS_SESSIONS.iterdir()), "the session to go")
    finish(process, 1)


@OVER_RDMA
def test_the_agent_and_its_volume_are_left_alone(service, launch, protocol):
    seen_stacks = set()
    with Agent(service) as agent:
        device = agent.attach(service.volume("neighbour"), protocol=protocol)[1]
        [below] = kernel.devices() + nvme.devices()
        wait_until(lambda: len(below.paths()) == 2, "both paths")
        agent.await_log("with 64 MiB")
        session, log = below.session_name(), agent.log()
        with kernel.light_load(device):
            finish(launch(PLAIN, edit=at_each_usage(lambda: seen_stacks.update(stacks()))))
        assert seen_stacks == set(stacks()) and len(seen_stacks) == 1
        assert (disks(), below.session_name(), agent.log()) == ({below.name}, session, log)
        assert all(path.has_stayed_connected() if protocol == RNBD else path.is_connected()
                   for path in below.paths())
