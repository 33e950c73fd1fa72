"""berth-agent, and what applications see through its dm-multipath devices."""

import errno
import os
import pathlib
import shutil
import signal
import subprocess

import pytest

from harness import csi, kernel, soak
from harness.agent import BY_ID, Agent, forget_devices, stacks
from harness.api_proxy import api_proxy
from harness.cluster import loop_devices
from harness.daemons import freeze, wait_until
from harness.service import ADDRESSES, MIB, NVME, NVME_TCP, RNBD, TCP_TLS
from harness.threads import in_background
from lab.cases import ON_FILES, OVER_ALL, in_gate

pytestmark = pytest.mark.host

DATA = b"d" * 4096


@pytest.fixture
def launch(start, cleanup):
    def launch_both(*agent_arguments, **options):
        service = start(arguments=["--nbd", "127.0.0.1"], **options)
        return service, cleanup.enter_context(Agent(service, *agent_arguments))
    return launch_both


def test_devices_follow_the_attachments_also_after_a_reboot(launch):
    service, agent = launch()
    volume, shared, local = (service.volume(name, MIB) for name in ("disk", "shared", "local"))
    route, device = agent.attach(volume)
    assert agent.attach(shared, mode="ro")[1].attribute("ro") == "1"
    agent.attach(local, protocol="nbd")
    service.volume("elsewhere").attach("h2")
    assert service.operator.get("/v1/hosts/h1")["cpus"] == os.cpu_count()
    device.write(DATA)

    for grown in (volume, local):
        grown.client.expect(200, "PATCH", grown.route, {"size_bytes": 2 * MIB})
        wait_until(lambda: agent.await_device(grown).attribute("size") == "4096", "the growth")
        agent.await_device(grown).write(DATA, MIB)

    agent.kill()
    forget_devices()
    agent.start()
    assert agent.await_device(volume).read(4096) == DATA
    assert agent.await_device(local).read(4096, MIB) == DATA
    agent.await_device(shared)

    volume.client.delete(route)
    local.client.delete(f"{local.route}/attachments")
    agent.await_log("is unmapped", 2)
    assert stacks() == [f"berth-{shared.id}"] and len(kernel.devices()) == 1
    assert not agent.link_of(volume).is_symlink()


@pytest.mark.seeded
@pytest.mark.parametrize("protocol", [in_gate(RNBD), NVME, NVME_TCP, TCP_TLS, "nbd"])
def test_a_mounted_load_sees_no_error_whichever_program_is_killed(launch, folder, protocol):
    service, agent = launch(rdma=ADDRESSES)
    _, device = agent.attach(service.volume(size=32 * MIB), protocol=protocol)
    kernel.run("mkfs.ext4", "-q", device.node)
    victims = [(service.blockd, signal.SIGKILL), (service.blockd, signal.SIGTERM),
               (service.api, signal.SIGKILL), (agent, signal.SIGKILL)] * soak.rounds(1)
    soak.dice().shuffle(victims)
    with kernel.mounted(device.node, folder / "mnt", "-o", "errors=remount-ro") as mount:
        (mount / "file").write_bytes(bytes(4 * MIB))
        with kernel.verified_load(device, mount / "file") as await_progress:
            for victim, number in [*victims, (service.blockd, signal.SIGKILL)]:
                victim.kill() if number == signal.SIGKILL else victim.stop()
                if victim is not service.blockd:
                    await_progress()
                victim.start()
                await_progress()
    kernel.run("e2fsck", "-fn", device.node)


@OVER_ALL
def test_reading_ahead_beside_plain_reads_draws_no_kernel_warning(launch, folder, protocol):
    """ext4 reads the bitmaps of its groups in both ways at once."""
    service, agent = launch()
    _, device = agent.attach(service.volume(size=256 * MIB), protocol=protocol)
    kernel.run("mkfs.ext4", "-q", device.node)
    with kernel.mounted(device.node, folder / "mnt") as mount:
        (mount / "file").write_text("text")
        os.sync()
    assert "WARNING" not in kernel.run("dmesg")


def test_an_outage_is_hidden_without_the_api_and_from_a_new_agent(launch):
    service, agent = launch()
    _, device = agent.attach(service.volume())
    for daemon in (service.api, agent, service.blockd):
        daemon.kill()
    write = in_background(device.write, DATA)
    service.blockd.start()
    agent.start()
    write.result(60)


@OVER_ALL
def test_io_fails_at_the_queue_limit_and_works_again_afterwards(launch, protocol):
    service, agent = launch("--queue-limit", "2s")
    _, device = agent.attach(service.volume(), protocol=protocol)
    service.blockd.kill()
    assert kernel.errno_of(device.write, DATA) == errno.EIO
    agent.await_log("--queue-limit")
    service.blockd.start()
    agent.await_log("is back")
    device.write(DATA)
    wait_until(lambda: "queue_if_no_path" in kernel.run("dmsetup", "table", *stacks()), "queueing")


@pytest.mark.parametrize("protocol", ["rnbd", "nbd"])  # NVMe waits in the kernel, before that
def test_an_outage_is_hidden_while_a_new_table_waits_for_io(launch, protocol):
    service, agent = launch()
    volume = service.volume(size=MIB)
    _, device = agent.attach(volume, protocol=protocol)

    def change(**fields):
        volume.client.expect(200, "PATCH", volume.route, fields)

    def is_swapping():
        tasks = pathlib.Path(f"/proc/{agent.process.pid}/task")
        return subprocess.run(["grep", "-qs", "dm_suspend", *tasks.glob("*/stack")]).returncode == 0

    change(qos={"iops": {"limit": 1}})
    reads = in_background(kernel.run, *kernel.fio_command(
        device.node, "--rw=read:4k", "--bs=4k", "--iodepth=100", "--number_ios=100"))
    wait_until(lambda: volume.io()["read"]["total"]["throttled_operations"], "reads to wait")
    change(size_bytes=2 * MIB)
    wait_until(is_swapping, "the agent to wait for the reads")
    # Meanwhile the agent looks at the first device several times.
    agent.attach(service.volume("other", MIB), protocol=protocol)
    # A thread that happens to be running shows no stack.
    wait_until(is_swapping, "the agent to be still waiting")
    service.blockd.kill()
    service.blockd.start()
    change(qos=None)
    reads.result(60)
    wait_until(lambda: device.attribute("size") == "4096", "the growth")


def test_a_stack_that_was_left_suspended_goes_on(launch):
    service, agent = launch()
    volume = service.volume(size=MIB)
    _, device = agent.attach(volume, protocol="nbd")
    agent.kill()
    kernel.run("dmsetup", "suspend", "--nolockfs", "--noflush", "--noudevsync", *stacks())
    write = in_background(device.write, DATA)
    agent.start()
    write.result(60)
    assert volume.stored(4096) == DATA


def undo_activation(name, keeps_table):
    uuid = kernel.run("dmsetup", "info", "-C", "--noheadings", "-o", "uuid", name).strip()
    table = kernel.run("dmsetup", "table", name).strip()
    (BY_ID / name).unlink()
    kernel.run("dmsetup", "remove", "--noudevsync", "--retry", name)
    kernel.run("dmsetup", "create", "--noudevsync", "--notable", "--uuid", uuid, name)
    if keeps_table:
        kernel.run("dmsetup", "load", name, "--table", table)


@pytest.mark.parametrize("has_loaded_table", [False, True])
def test_a_new_agent_finishes_or_removes_a_device_that_was_left_half_made(launch, has_loaded_table):
    service, agent = launch()
    kept, detached = service.volume("kept"), service.volume("detached")
    agent.attach(kept)[1].write(DATA)
    route, _ = agent.attach(detached)
    agent.kill()
    for name in stacks():
        undo_activation(name, has_loaded_table)
    detached.client.delete(route)

    agent.start()
    assert agent.await_device(kept).read(4096) == DATA
    agent.await_log("is unmapped")
    assert stacks() == [f"berth-{kept.id}"] and len(kernel.devices()) == 1
    agent.kill()
    undo_activation(f"berth-{kept.id}", has_loaded_table)
    forget_devices()
    assert stacks() == []


@OVER_ALL
@ON_FILES
def test_a_failed_flush_reaches_the_application_and_outlasts_a_crash(
        launch, stallable_pool, protocol):
    service, agent = launch(pool=stallable_pool, pool_settings=",cache=writeback,io=buffered")
    volume = service.volume()
    route, device = agent.attach(volume, protocol=protocol)
    device.write(DATA)
    device.flush()
    with kernel.broken_under("slow", volume.file):
        device.write(bytes(4096))
        assert kernel.errno_of(device.flush) == (
            errno.EIO if protocol == "nbd" else errno.EREMOTEIO)
    assert volume.client.get(volume.route)["health"] == "failed"

    service.blockd.kill()
    service.blockd.start()
    assert kernel.errno_of(device.flush) and kernel.errno_of(device.read, 4096)
    service.operator.refused(409, "in_use", "DELETE", f"{volume.route}/failure")
    volume.client.delete(route)
    agent.await_log("is unmapped")
    volume.client.refused(409, "volume_failed", "POST", route.rpartition("/")[0], {"host": "h1"})
    kernel.run(*service.berthctl("volume", "clear-failure", "disk"))
    agent.attach(volume, protocol=protocol)[1].write(DATA)


@OVER_ALL
def test_a_fence_reaches_the_application_and_its_device_never_comes_back(launch, protocol):
    service, agent = launch()
    volume = service.volume()
    route, old = agent.attach(volume, protocol=protocol)
    with open(old.node, "rb", buffering=0):
        volume.client.delete(route)
        assert kernel.errno_of(old.write, DATA) in (errno.EREMOTEIO, errno.EIO)
        agent.await_log("is unmapped")
        _, new = agent.attach(volume, protocol=protocol)
        assert new.name != old.name and kernel.errno_of(old.write, DATA)
        assert new.read(4096) == bytes(4096)
    wait_until(lambda: len(stacks()) == 1, "the old device to go with its last close")


def test_a_refused_reopen_gives_errors_without_the_api(launch):
    service, agent = launch()
    volumes = [service.volume(name) for name in "ab"]
    (route, fenced), (_, kept) = map(agent.attach, volumes)
    freeze(agent.process)
    service.blockd.restart()
    queued = in_background(kernel.errno_of, fenced.write, DATA)
    wait_until(lambda: " F " in kernel.run("dmsetup", "status", f"berth-{volumes[0].id}"),
               "the write to fail its path")
    service.operator.delete(route)
    service.api.kill()
    agent.process.send_signal(signal.SIGCONT)
    kept.write(DATA)
    assert queued.result(60) == errno.EIO and volumes[0].allocated() == 0
    agent.await_log("refuses to open it")


def test_nbd_io_that_was_under_way_with_no_agent_running_still_ends(launch):
    service, agent = launch("--queue-limit", "1s")
    _, device = agent.attach(service.volume(), protocol="nbd")
    agent.kill()
    freeze(service.blockd.process)
    write = in_background(kernel.errno_of, device.write, DATA)
    wait_until(lambda: device.attribute("inflight").split()[1] != "0", "the write")
    service.blockd.kill()
    service.api.kill()
    agent.start()
    assert write.result(60) == errno.EIO


def test_a_new_agent_leaves_healthy_devices_alone(launch, new_pool, folder):
    """The pool is in memory, since a disk that holds IO up for 3 s does not count as healthy."""
    service, agent = launch("--queue-limit", "0", pool=new_pool("pool.image", folder))
    _, device = agent.attach(service.volume(), protocol="nbd")
    with kernel.light_load(device):
        agent.restart()
        agent.attach(service.volume("later"))
    assert "has lost" not in agent.log()


def test_berthctl_hands_its_devices_to_a_running_agent_and_keeps_earlier_ones(
        start, cleanup, folder):
    service = start()
    bare, volume = service.volume("bare"), service.volume()
    bare_device = service.map_with_berthctl("bare")
    agent = cleanup.enter_context(Agent(service))

    def berthctl(verb, name, *options):
        return subprocess.run(service.berthctl("volume", verb, name, *options), text=True,
                              capture_output=True)

    link = agent.link_of(volume)
    assert berthctl("map", "disk").stdout == f"{link}\n"
    assert berthctl("map", "bare").stdout == f"{bare_device.node}\n"
    kernel.run("mkfs.ext4", "-q", link)
    with kernel.mounted(link, folder / "mnt"):
        assert "is mounted on" in berthctl("unmap", "disk").stderr
        assert berthctl("resize", "disk", "--size", "128MiB").returncode == 0
        assert agent.await_device(volume).attribute("size") == str(128 * 2048)
    assert berthctl("unmap", "disk").returncode == 0
    assert stacks() == [] and not agent.link_of(bare).exists()
    assert "another berth-agent" in subprocess.run(
        agent.command, capture_output=True, text=True).stderr


def test_an_unmap_is_no_trouble_while_the_list_is_behind(service, cleanup):
    volume = service.volume()
    volume.attach()
    address, statuses = cleanup.enter_context(api_proxy(service))
    agent = cleanup.enter_context(Agent(service, poll="1h", api=address))
    agent.await_device(volume)
    kernel.run(*service.berthctl("volume", "unmap", "disk"))
    wait_until(lambda: statuses.count(404) >= 2, "the agent to miss the attachment")
    assert "cannot map" not in agent.log()


@pytest.mark.one_kernel
@pytest.mark.parametrize("old, new, words", [
    ('"protocol": "rnbd"', '"protocol": "pigeon"', "the protocol 'pigeon' is none of"),
    ('"map_device"', '"other"', "no usable details")], ids=["protocol", "details"])
def test_an_attachment_that_it_cannot_read_is_reported(service, cleanup, old, new, words):
    service.volume().attach()
    address, _ = cleanup.enter_context(api_proxy(service, lambda text: text.replace(old, new)))
    cleanup.enter_context(Agent(service, api=address)).await_log(words)
    assert not (stacks() or kernel.devices())


@pytest.fixture
def udev(cleanup):
    rules = pathlib.Path("/run/udev/rules.d")
    rules.mkdir(parents=True, exist_ok=True)
    cleanup.callback(shutil.rmtree, "/run/udev")
    shutil.copy("deploy/host/57-berth.rules", rules)
    daemon = subprocess.Popen(["/lib/systemd/systemd-udevd", "--resolve-names=never"])
    cleanup.callback(daemon.wait)
    cleanup.callback(daemon.terminate)
    wait_until(lambda: subprocess.run(["udevadm", "control", "--ping"]).returncode == 0, "udev")


def lvm(settings_folder, *command):
    return kernel.run("lvm", *command, env=os.environ | {"LVM_SYSTEM_DIR": str(settings_folder)})


@ON_FILES
def test_the_host_does_not_act_on_what_a_tenant_has_written(udev, launch, folder, loop_disk):
    service, agent = launch()
    shutil.copy("deploy/host/lvmlocal.conf", folder)
    volumes = [service.volume(name, 16 * MIB) for name in ("rnbd", "nbd", "group")]
    own = loop_disk()
    for target, label in [(volumes[0].file, "theirs"), (volumes[1].file, "theirs"), (own, "ours")]:
        kernel.run("mkfs.ext4", "-qF", "-L", label, target, "16M")
    devices = [agent.attach(volume, protocol=protocol)[1]
               for volume, protocol in zip(volumes, ["rnbd", "nbd", "rnbd"])]
    lvm(folder / "none", "vgcreate", "theirs", devices[2].node)
    kernel.run("udevadm", "trigger", "--settle", "--subsystem-match=block", "--action=add",
               "--sysname-match=dm-*", "--sysname-match=*nbd0", f"--sysname-match={own[5:]}")

    assert os.listdir("/dev/disk/by-label") == ["ours"]
    assert "ID_FS" not in kernel.run("udevadm", "info", *(device.node for device in devices))
    assert agent.link_of(volumes[0]).name in kernel.run("udevadm", "info", "-q", "symlink",
                                                        devices[0].node)
    assert "theirs" in lvm(folder / "none", "vgs") and "theirs" not in lvm(folder, "vgs")


@ON_FILES
def test_the_host_does_not_act_on_the_loop_devices_of_csi(udev, cluster, folder, cleanup):
    shutil.copy("deploy/host/lvmlocal.conf", folder)
    node = cluster.node()
    labelled, group = (cluster.claim(name, csi.block()) for name in ("labelled", "group"))
    kernel.run("mkfs.ext4", "-qF", "-L", "theirs", labelled.file)
    for volume in (labelled, group):
        volume.attach(node).do("Stage")
    lvm(folder / "none", "vgcreate", "theirs", group.stack().node)
    for volume in (labelled, group):
        volume.do("Publish")
        # As the kubelet does it.
        held = folder / f"plugins/kubernetes.io/csi/volumeDevices/{volume.id}/dev/pod"
        held.parent.mkdir(parents=True)
        held.touch()
        kernel.run("mount", "--bind", volume.target, held)
        cleanup.callback(kernel.run, "umount", "--lazy", held)
        cleanup.enter_context(kernel.loop_device(held))

    def assert_loops_are_hidden(count):
        nodes = [loop.node for loop in loop_devices()]
        kernel.run("udevadm", "trigger", "--settle", "--action=change", *nodes)
        assert "ID_FS" not in kernel.run("udevadm", "info", *nodes) and len(nodes) == count
        assert all((BY_ID / f"berth-path-{loop.name}").exists() for loop in loop_devices())
        assert "theirs" not in lvm(folder, "vgs")

    assert_loops_are_hidden(2)
    source = cluster.claim("source", csi.filesystem())
    source.use_on(node)
    cluster.claim("copy", csi.filesystem(mode="SINGLE_NODE_READER_ONLY"),
                  volume_content_source={"volume": {"id": source.handle}}).use_on(node)
    assert_loops_are_hidden(3)


@pytest.mark.parametrize("protocol", [NVME])
@ON_FILES
def test_the_host_does_not_act_on_a_namespace_that_is_connected_by_hand(udev, service, folder):
    shutil.copy("deploy/host/lvmlocal.conf", folder)
    labelled, group = service.volume("labelled", 16 * MIB), service.volume("group", 16 * MIB)
    kernel.run("mkfs.ext4", "-qF", "-L", "theirs", labelled.file)
    attachment = labelled.attach()
    devices = [attachment.map(), group.attach().map()]
    lvm(folder / "none", "vgcreate", "theirs", devices[1].node)
    kernel.run("udevadm", "trigger", "--settle", "--action=add",
               *(device.node for device in devices))

    assert "ID_FS" not in kernel.run("udevadm", "info", *(device.node for device in devices))
    link = pathlib.Path(f"/dev/disk/by-id/nvme-uuid.{attachment.nvme['namespace_uuid']}")
    assert str(link.resolve()) == devices[0].node
    assert "theirs" in lvm(folder / "none", "vgs") and "theirs" not in lvm(folder, "vgs")
