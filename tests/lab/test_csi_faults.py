"""berth-csi's node with bad requests, bad volumes, outages and fences."""

import errno
import os
import pathlib

import pytest

from harness import csi, kernel
from harness.agent import RUN_STATE, Agent, stacks
from harness.cluster import Cluster, mounts_under
from harness.daemons import wait_until
from harness.probe import Probe
from harness.service import MIB
from lab.cases import ON_FILES

pytestmark = [pytest.mark.host, pytest.mark.one_kernel]

DATA = b"d" * 4096


def watch_mkfs(node, folder, prefix=""):
    """Puts programs before the real ones. Returns a file that has a line for each run."""
    (folder / "bin").mkdir(exist_ok=True)
    for name in ("mkfs.ext4", "mkfs.xfs"):
        (folder / "bin" / name).write_text(
            f'#!/bin/sh\necho {name} >>{folder}/runs\nexec {prefix} /sbin/{name} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    node.environment["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
    return folder / "runs"


def test_the_specifications_errors(cluster):
    node, flags = cluster.node(), ["noatime,nodev", "commit=7", "defaults,_netdev,nofail"]
    volume = cluster.claim("data", csi.filesystem(flags=flags)).attach(node)
    other = cluster.claim("other", csi.block()).attach(cluster.make_node("h2"))
    elsewhere = str(cluster.root / "elsewhere")
    for code, method, changes in [
        ("INVALID_ARGUMENT", "Stage", {"volume_id": ""}),
        ("INVALID_ARGUMENT", "Stage", {"staging_target_path": ""}),
        ("INVALID_ARGUMENT", "Stage", {"staging_target_path": "relative"}),
        ("INVALID_ARGUMENT", "Stage", {"volume_capability": None}),
        ("INVALID_ARGUMENT", "Stage", {"volume_capability": csi.filesystem(flags=["bind"])}),
        ("INVALID_ARGUMENT", "Stage", {"publish_context": {}}),
        ("FAILED_PRECONDITION", "Stage", {"volume_capability": csi.filesystem("btrfs")}),
        ("FAILED_PRECONDITION", "Stage", {"volume_capability": csi.filesystem("xfs")}),
        ("NOT_FOUND", "Stage", {"volume_id": "data"}),
        ("NOT_FOUND", "Stage", {"volume_id": other.handle, "publish_context": other.context}),
        ("FAILED_PRECONDITION", "Publish", {}),
        ("NOT_FOUND", "Stats", {}), ("NOT_FOUND", "Expand", {}),
    ]:
        volume.refuses(code, method, **changes)
    for code, flag, words in [
        ("FAILED_PRECONDITION", "password=secret", "ext4 refuses the mount flag 'password'"),
        ("FAILED_PRECONDITION", "data=secret", "ext4 refuses the mount flag 'data' or its value"),
        ("FAILED_PRECONDITION", "data=journal,delalloc", "flags 'commit', 'data', 'delalloc'"),
        ("INVALID_ARGUMENT", "nodev,offset=secret", "'offset' is no option of a filesystem"),
        ("INVALID_ARGUMENT", 'context="secret', "mount_flags[1] is malformed"),
    ]:
        message = volume.refuses(
            code, "Stage", volume_capability=csi.filesystem(flags=["commit=7", flag]))
        assert words in message and "secret" not in message + node.log()
    token = cluster.service.folder / "h1.token"
    token.rename(token.with_suffix(".away"))
    assert "h1.token" in volume.refuses("UNAVAILABLE", "Stage")
    token.with_suffix(".away").rename(token)
    volume.do("Unpublish", "Unstage", "Stage", "Publish")
    assert {"noatime", "nodev", "commit=7"} <= set(
        kernel.run("findmnt", "-no", "OPTIONS", volume.target).strip().split(","))

    for code, method, changes in [
        ("ALREADY_EXISTS", "Stage", {"volume_capability": csi.block()}),
        ("FAILED_PRECONDITION", "Stage", {"staging_target_path": elsewhere}),
        ("ALREADY_EXISTS", "Publish", {"readonly": True}),
        ("FAILED_PRECONDITION", "Publish", {"target_path": elsewhere}),
        ("FAILED_PRECONDITION", "Publish", {"staging_target_path": ""}),
        ("FAILED_PRECONDITION", "Publish", {"publish_context": other.context}),
        ("FAILED_PRECONDITION", "Unstage", {}),
        ("FAILED_PRECONDITION", "Unpublish", {"volume_id": other.handle}),
        ("FAILED_PRECONDITION", "Unstage", {"volume_id": other.handle}),
        ("NOT_FOUND", "Stats", {"volume_path": "/proc"}),
        ("NOT_FOUND", "Stats", {"volume_id": other.handle}),
    ]:
        volume.refuses(code, method, **changes)
    node.refuses("UNIMPLEMENTED", "ListVolumes")
    volume.do("Unstage", staging_target_path=elsewhere)
    assert len(mounts_under(cluster.root)) == 2

    volume.do("Unpublish")
    volume.do("Publish", readonly=True, target_path=f"{volume.target}/")
    assert kernel.errno_of((volume.target / "file").touch) == errno.EROFS
    record = RUN_STATE / "csi/h1" / volume.id
    text = record.read_text()
    record.write_text(text.replace('"format":1', '"format":2'))
    assert "newer berth-csi" in volume.refuses("FAILED_PRECONDITION", "Unpublish")
    record.write_text(text)
    volume.leave()


@ON_FILES
def test_only_a_blank_volume_that_may_be_written_is_formatted(cluster, folder):
    node = cluster.make_node()
    runs = watch_mkfs(node, folder)
    cluster.enter_context(node)
    table = bytes(446) + bytes.fromhex("00000200830002000100000001000000") + bytes(48) + b"\x55\xaa"
    for name, words, offset, data in [("head", "holds data", MIB - 1, b"x"),
                                      ("tail", "holds data", 16 * MIB - 1, b"x"),
                                      ("table", "a partition table", 0, table)]:
        volume = cluster.claim(name, csi.filesystem())
        with volume.file.open("r+b") as file:
            os.pwrite(file.fileno(), data, offset)
        before = volume.file.read_bytes()
        assert words in volume.attach(node).refuses("FAILED_PRECONDITION", "Stage")
        assert volume.file.read_bytes() == before

    volume = cluster.claim("blank", csi.filesystem())
    assert "read-only" in volume.attach(node, readonly=True).refuses("FAILED_PRECONDITION", "Stage")
    assert not runs.exists()
    volume.detach()
    (volume.use_on(node) / "file").write_bytes(DATA)
    volume.leave()
    assert "holds ext4 and not xfs" in volume.attach(node).refuses(
        "FAILED_PRECONDITION", "Stage", volume_capability=csi.filesystem("xfs"))
    volume.detach()
    assert (volume.use_on(node, readonly=True) / "file").read_bytes() == DATA
    assert not volume.trouble() and runs.read_text() == "mkfs.ext4\n"


@ON_FILES
def test_a_volume_that_cannot_be_read_is_never_formatted(start, stallable_pool, cleanup, folder):
    service = start(stallable_pool)
    cluster = cleanup.enter_context(Cluster(service))
    node = cluster.make_node()
    runs = watch_mkfs(node, folder)
    cluster.enter_context(node)
    volume = cluster.claim("data", csi.filesystem()).attach(node)
    with volume.file.open("r+b") as file:
        file.write(bytes(4096))
    os.sync()

    def is_refused_without_each_server():
        for daemon in (service.blockd, service.api):
            daemon.kill()
            volume.refuses("UNAVAILABLE", "Stage")
        service.blockd.start()
        service.api.start()
        wait_until(lambda: service.operator.request("GET", "/readyz").status == 200, "ready")

    is_refused_without_each_server()
    with kernel.broken_under("slow", volume.file):
        assert "cannot read the device" in volume.refuses("UNAVAILABLE", "Stage")
    is_refused_without_each_server()
    assert not runs.exists() and volume.file.read_bytes() == bytes(16 * MIB)

    wait_until(lambda: not node.begin("NodeStageVolume", **volume.fields("Stage")).exception(),
               "a stage that succeeds")
    assert runs.read_text() == "mkfs.ext4\n"


@pytest.mark.parametrize("fs_type", ["ext4", "xfs"])
@ON_FILES
def test_an_interrupted_mkfs_is_done_again_on_any_node(cluster, folder, fs_type):
    first = cluster.make_node("h1")
    watch_mkfs(first, folder, "strace -o /dev/null -e inject=pwrite64:signal=KILL:when=12")
    volume = cluster.claim("data", csi.filesystem(fs_type)).attach(cluster.enter_context(first))
    assert f"mkfs.{fs_type}" in volume.refuses("UNAVAILABLE", "Stage")
    volume.do("Unstage")
    with volume.file.open("rb") as file:
        mark = file.read(4096)
        assert volume.id.encode() in mark and any(file.read(MIB))
    volume.detach()
    volume.grow(volume.file.stat().st_size + MIB)
    second = cluster.node("h2")
    (volume.use_on(second) / "file").write_bytes(DATA)
    volume.leave()

    # Outside a filesystem's head, and beside a signature, the mark means nothing.
    with volume.file.open("r+b") as file:
        for offset in (-4096, -MIB):
            file.seek(offset, os.SEEK_END)
            file.write(mark)
    assert (volume.use_on(second) / "file").read_bytes() == DATA
    volume.leave()
    kernel.run(*{"ext4": ["e2fsck", "-fn"], "xfs": ["xfs_repair", "-fn"]}[fs_type], volume.file)
    with volume.file.open("r+b") as file:
        file.write(mark)
        os.pwrite(file.fileno(), b"_BHRfS_M", 65536 + 64)
    assert "holds btrfs" in volume.attach(second).refuses("FAILED_PRECONDITION", "Stage")
    assert not stacks()


def test_a_stage_that_waits_holds_up_no_other_volume(cluster, folder):
    node = cluster.make_node()
    os.mkfifo(folder / "gate")
    runs = watch_mkfs(node, folder, f"""sh -c 'read x <{folder}/gate; exec "$@"' sh""")
    cluster.enter_context(node)
    slow = cluster.claim("slow", csi.filesystem()).attach(node)
    call = node.begin("NodeStageVolume", **slow.fields("Stage"))
    wait_until(runs.exists, "mkfs")
    for method in ("Stage", "Unstage", "Publish", "Expand"):
        slow.refuses("ABORTED", method)
    other = cluster.claim("other", csi.block())
    other.use_on(node)
    other.leave()
    assert not call.done()
    (folder / "gate").write_text("\n")
    call.result()


def test_a_map_that_waits_holds_up_no_other_session(cluster):
    node = cluster.node()
    slow = cluster.claim("slow", csi.block()).attach(node)
    other = cluster.claim("other", csi.block(), parameters={"dedicated": "true"})
    route = f"/v1/tenants/acme/volumes/slow/attachments/{slow.context['attachment_id']}"
    with Probe.from_line(cluster.service.operator.get(route)["rnbd"]["map_device"]):
        call = node.begin("NodeStageVolume", **slow.fields("Stage"))
        cluster.service.api.await_log("session_live")
        other.use_on(node)
        assert not call.done()
    call.result()


@pytest.mark.parametrize("token", ["host", "tenant"])
def test_a_fenced_workload_never_reaches_the_next_volume(cluster, token):
    node = cluster.make_node()
    if token == "tenant":
        csi.write_token(cluster.service, "h1", cluster.service.tenant("acme").token)
    cluster.enter_context(node)
    raw, mounted = cluster.claim("raw", csi.block()), cluster.claim("fs", csi.filesystem())
    for volume in (raw, mounted):
        volume.use_on(node)
    raw.device().write(DATA)
    for volume in (raw, mounted):
        volume.detach()
    wait_until(lambda: node.log().count("has been detached, and is unmapped") == 2, "the news")
    assert "detached" in raw.trouble() and "detached" in mounted.trouble()

    successor = cluster.claim("successor", csi.block())
    successor.use_on(node)
    assert kernel.errno_of(raw.device().read, 4096) and kernel.errno_of(raw.device().write, DATA)
    assert successor.device().read(4096) == bytes(4096)

    raw.refuses("FAILED_PRECONDITION", "Stage")
    assert "still published" in raw.attach(node).refuses("FAILED_PRECONDITION", "Stage")
    raw.do("Unpublish", "Stage", "Publish")
    assert raw.device().read(4096) == DATA
    for volume in (raw, mounted, successor):
        volume.leave()
    assert not (stacks() or kernel.devices())


def test_health_shows_outages_and_broken_filesystems(cluster):
    node, blockd = cluster.node("h1", "--queue-limit", "0"), cluster.service.blockd
    volume = cluster.claim("data", csi.filesystem("xfs"))
    remote = cluster.claim("remote", csi.filesystem(), parameters={"protocol": "nbd"})
    for claim in (volume, remote):
        claim.use_on(node)
    assert not volume.trouble()
    blockd.kill()
    wait_until(lambda: "lost its storage node" in volume.trouble(), "the outage")
    wait_until(lambda: "lost its storage node" in remote.trouble(), "the outage")
    remote.do("Unpublish", "Unstage")
    blockd.start()
    wait_until(lambda: not volume.trouble(), "the end of the outage")

    remote.do("Stage", "Publish")
    pathlib.Path(f"/sys/fs/ext4/{remote.stack().name}/trigger_fs_error").write_text("test")
    wait_until(lambda: "its filesystem has" in remote.trouble(), "the error")
    kernel.run("xfs_io", "-xc", "shutdown", volume.target)
    assert "shut down" in volume.trouble()
    assert "shut down" in volume.refuses("FAILED_PRECONDITION", "Expand")
    for claim in (volume, remote):
        claim.leave()
    assert not stacks()


@ON_FILES
def test_a_failed_volume_is_not_well_even_where_io_never_queues(start, stallable_pool, cleanup):
    cluster = cleanup.enter_context(Cluster(
        start(stallable_pool, pool_settings=",cache=writeback,io=buffered")))
    volume = cluster.claim("raw", csi.block())
    volume.use_on(cluster.node("h1", "--queue-limit", "0"))
    volume.device().write(DATA)
    volume.device().flush()
    assert not volume.trouble()
    with kernel.broken_under("slow", volume.file):
        volume.device().write(bytes(4096))
        assert kernel.errno_of(volume.device().flush)
    wait_until(lambda: "until the operator clears" in volume.trouble(), "the failure")
    volume.leave()
    wait_until(lambda: not list(RUN_STATE.glob("health/*")), "its note to go")


def test_it_leaves_the_upkeep_to_an_agent_while_one_runs(cluster):
    node, blockd = cluster.node(), cluster.service.blockd
    volume = cluster.claim("raw", csi.block())

    def survives_a_restart():
        blockd.kill()
        blockd.start()
        volume.device().write(DATA)

    agent = Agent(cluster.service).start()
    try:
        volume.use_on(node)
        survives_a_restart()
        assert "has lost its storage node" in agent.log()
        volume.do("Unpublish", "Unstage", "Stage", "Publish")
        volume.leave()
        wait_until(lambda: not (stacks() or kernel.devices()), "the agent to let go")
        volume.use_on(node)
        assert volume.device().read(4096) == DATA
    finally:
        agent.stop()
    assert "has lost its storage node" not in node.log()
    survives_a_restart()
    assert "has lost its storage node" in node.log()
    volume.leave()


def test_one_process_with_the_operators_token_is_enough_for_a_trial(cluster):
    service = cluster.service
    both = csi.Plugin(service, "both", service.api.token_file, "--tenant", "acme", "--node", "new")
    both.host, cluster.controller = "new", cluster.enter_context(both)
    volume = cluster.claim("raw", csi.block())
    volume.use_on(both)
    volume.device().write(DATA)
    volume.leave()
    assert service.blockd.stored(volume.id, 4096) == DATA
    foreign = volume.attach(cluster.make_node("h2")).fields("Stage")
    assert "for the node h2" in both.refuses("FAILED_PRECONDITION", "NodeStageVolume", **foreign)
