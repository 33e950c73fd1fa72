"""What map and unmap decide, with the real API between a fake node and a pretend kernel."""

import fcntl
import json
import shutil
import types

import pytest

from api.fake_node import FakeNode
from cli.machine import Machine, can_make_namespaces
from cli.runner import CONFLICT, FAILED, NOT_FOUND, REFUSED, UNREACHABLE, USAGE, Berthctl
from harness.api_proxy import api_proxy, needing_fused_reads
from harness.daemons import Api, program

pytestmark = pytest.mark.skipif(not can_make_namespaces(), reason="needs user namespaces")


@pytest.fixture
def machine(folder):
    with FakeNode(folder) as node, Api(folder, node.socket) as api:
        machine = Machine(folder / "root", api, node)
        machine.ctl("tenant", "create", "acme")
        machine.service = types.SimpleNamespace(folder=folder, operator=api.operator())
        for name in ("data", "logs"):
            machine.ctl("volume", "create", name, "--size", "1MiB")
        yield machine
        node.clear_faults()


@pytest.fixture
def mapped(machine):
    assert machine.volume("map", "data").stdout == "/dev/rnbd0\n"
    return machine


def credential(machine):
    [session] = machine.node.sessions
    return machine.node.credentials[session]


def as_user(machine):
    command = [*machine.enter, "unshare", "--map-user=1000", program("berthctl")]
    return Berthctl(machine.ctl.api, command, **machine.ctl.variables)


def test_a_traffic_class_becomes_the_default_of_the_roce_ports_only(machine):
    defaults = []
    for device, layer, kind in [("roce", "Ethernet", "1: CA"), ("ib", "InfiniBand", "1: CA"),
                                ("iwarp", "Ethernet", "4: RNIC")]:
        files = {f"class/infiniband/{device}/ports/1/link_layer": layer, "module/rdma_cm/a": "",
                 f"class/infiniband/{device}/node_type": kind,
                 f"kernel/config/rdma_cm/{device}/ports/1/default_roce_tos": "0"}
        for name, text in files.items():
            file = machine.root / "sys" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        defaults.append(file)
    assert "0 to 255" in machine.ctl.fails(USAGE, "volume", "map", "data", "--traffic-class=-1")
    assert not machine.node.attachments
    (machine.root / "empty.conf").write_text("traffic_class = 106")
    machine.volume("map", "data")
    assert [file.read_text() for file in defaults] == ["106", "0", "0"]
    machine.volume("map", "logs", "--traffic-class", "162")
    assert defaults[0].read_text() == "162"


def test_map_writes_the_line_that_attach_prints(machine):
    line = machine.ctl("volume", "attach", "data", "--mode", "ro", "--dedicated")
    result = machine.volume("map", "data", "--mode", "ro", "--dedicated")
    assert (result.stdout, result.stderr) == ("/dev/rnbd0\n", "")
    assert machine.map_device.read_text() + "\n" == line
    [attachment] = machine.ctl.json("volume", "attachments", "data")
    assert (attachment["host"], attachment["mode"], attachment["dedicated"]) == ("web1", "ro", True)
    assert machine.ctl("session", "list").split()[6:9] == [
        attachment["session_id"], "web1", "rnbd"]
    assert "spent" in machine.ctl.run("volume", "attach", "data", "--mode", "ro",
                                      "--dedicated").stderr


@pytest.mark.parametrize("verb", ["map", "attach"])
def test_an_unknown_protocol_is_not_taken_for_rnbd(machine, verb):
    shutil.rmtree(machine.map_device.parent)
    assert "'nvme' is none of rnbd, nvme-rdma, nvme-tcp and nbd" in machine.ctl.fails(
        USAGE, "volume", verb, "data", "--protocol", "nvme")
    assert not machine.node.attachments


def test_a_map_with_auto_reports_what_the_host_can_do_unless_the_token_may_not(machine):
    def reported():
        return machine.service.operator.get("/v1/hosts/web1")["abilities"]["protocols"]

    machine.ctl("host", "add", "web1")
    machine.ctl("host", "allow", "web1")
    port = machine.root / "sys/class/infiniband/card/ports/1"
    for folder in (port, machine.root / "sys/module/rnbd_client"):
        folder.mkdir(parents=True)
    (port / "state").write_text("1: DOWN\n")
    token = machine.root / "acme.token"
    token.write_text(machine.ctl("token", "create", "--tenant", "acme"))
    words = ("volume", "map", "data", "--protocol", "auto")
    assert "has not reported" in machine.ctl.using(BERTH_TOKEN_FILE=token).fails(CONFLICT, *words)
    assert "rnbd: the host cannot use it" in machine.ctl.fails(CONFLICT, *words)
    assert "rnbd" not in reported()

    (port / "state").write_text("4: ACTIVE\n")
    assert machine.volume(*words[1:]).stdout == "/dev/rnbd0\n" and "rnbd" in reported()


def test_mapping_again_reports_the_same_device(mapped):
    [attachment] = mapped.node.attachments
    assert json.loads(mapped.volume("map", "data", "--json").stdout) == {
        "device": "/dev/rnbd0", "attachment_id": attachment, "size_bytes": 1 << 20}
    assert mapped.map_device.read_text() == ""


def test_a_second_volume_joins_the_session_even_when_forced(mapped):
    assert mapped.volume("map", "logs", "--force").stdout == "/dev/rnbd1\n"
    assert credential(mapped)["generation"] == 1


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_an_unused_newer_credential_does_not_fence_this_hosts_volumes(mapped, options):
    live = credential(mapped)["name"]
    mapped.node.issue(*mapped.node.sessions, 2)
    mapped.volume("map", "logs", *options)
    written = mapped.map_device.read_text()
    newest = mapped.ctl("volume", "attach", "logs").strip()
    assert written == newest.replace(credential(mapped)["name"], live)


def test_only_force_cuts_off_a_session_of_this_host_that_may_reconnect(mapped):
    mapped.node.issue(*mapped.node.sessions, 2)
    mapped.disconnect()
    message = mapped.volume("map", "logs", status=CONFLICT).stderr
    assert "force the map" in message and "berth-" not in message
    assert mapped.devices() == ["rnbd0"] and len(mapped.node.attachments) == 1
    mapped.volume("map", "logs", "--force")
    assert f"sessname={credential(mapped)['name']}" in mapped.map_device.read_text().split()


@pytest.mark.parametrize("is_replaced", [False, True])
def test_after_a_reboot_map_waits_for_the_old_session_to_end(mapped, is_replaced):
    def end_session(note):
        assert "waiting up to 45 s" in note
        credential(mapped)["live_paths"] = 0

    mapped.reboot()
    if is_replaced:
        mapped.node.issue(*mapped.node.sessions, 2)
    assert mapped.volume("map", "data", on_first_note=end_session).stdout == "/dev/rnbd0\n"
    assert credential(mapped)["generation"] == 2 + is_replaced
    assert f"sessname={credential(mapped)['name']}" in mapped.map_device.read_text().split()


def test_force_replaces_a_live_session_at_once(mapped):
    mapped.reboot()
    assert mapped.volume("map", "data", "--force").stderr == ""
    assert credential(mapped)["generation"] == 2


def test_a_closed_device_is_reopened_and_never_mapped_twice(mapped):
    mapped.attribute("rnbd0", "state").write_text("closed\n")
    assert mapped.volume("map", "data").stdout == "/dev/rnbd0\n"
    assert mapped.attribute("rnbd0", "remap_device").read_text() == "1"

    mapped.node.issue(*mapped.node.sessions, 2)
    assert mapped.volume("map", "data").stdout == "/dev/rnbd0\n"
    credential(mapped)["spent"] = True
    message = mapped.volume("map", "data", status=REFUSED).stderr
    assert "unmap it first" in message and "berth-" not in message
    assert mapped.devices() == ["rnbd0"] and len(mapped.node.attachments) == 1


def test_a_failed_map_undoes_only_its_own_attachment(machine):
    machine.map_device.unlink()
    machine.map_device.mkdir()
    assert "cannot map data" in machine.volume("map", "data", status=FAILED).stderr
    assert machine.node.attachments == {}

    machine.ctl("volume", "attach", "data")
    assert credential(machine)["name"] not in machine.volume("map", "data", status=FAILED).stderr
    assert len(machine.node.attachments) == 1


def test_without_the_client_module_nothing_is_attached(machine, folder):
    machine.map_device.unlink()
    (folder / "modprobe").write_text(f'#!/bin/sh\necho "$@" > {folder}/asked\n')
    (folder / "modprobe").chmod(0o700)
    ctl = machine.ctl.using(PATH=f"{folder}:/usr/bin:/bin")
    assert "CONFIG_BLK_DEV_RNBD_CLIENT" in ctl.fails(FAILED, "volume", "map", "data")
    assert "rnbd-client" in (folder / "asked").read_text()
    assert machine.node.credentials == {}


@pytest.mark.parametrize("verb", ["map", "unmap"])
def test_only_root_maps_and_unmaps(mapped, verb):
    assert "only root" in as_user(mapped).fails(REFUSED, "volume", verb, "data")


def test_resize_grows_the_device_of_that_volume_only(mapped):
    mapped.volume("map", "logs")
    assert "/dev/rnbd0 has 3 MiB" in mapped.volume("resize", "data", "--size", "3MiB").stderr
    assert [mapped.attribute(device, "resize").read_text() for device in mapped.devices()] == [
        "6144", ""]


def test_a_user_can_resize_but_leaves_the_device_to_root(mapped):
    result = as_user(mapped).run("volume", "resize", "data", "--size", "2MiB", status=REFUSED)
    assert "is resized" in result.stderr and "volume refresh data" in result.stderr
    assert mapped.attribute("rnbd0", "resize").read_text() == ""
    assert mapped.volume("refresh", "data").stdout == "/dev/rnbd0\n"
    assert mapped.attribute("rnbd0", "resize").read_text() == "4096"


def test_refresh_never_shrinks_a_device_and_needs_one(mapped):
    (mapped.disks / "rnbd0/size").write_text("8192\n")
    assert as_user(mapped).json("volume", "refresh", "data")["size_bytes"] == 4 << 20
    assert mapped.attribute("rnbd0", "resize").read_text() == ""
    assert "not mapped on this machine" in mapped.ctl.fails(NOT_FOUND, "volume", "refresh", "logs")


@pytest.mark.parametrize("options, message", [
    ((), "would hang"), (("--no-fused-reads",), "either"), (("--protocol", "nbd"), "has no fused")])
def test_a_map_that_cannot_have_the_fused_reads_it_asks_for_attaches_nothing(
        machine, options, message):
    assert message in machine.volume("map", "data", "--fused-reads", *options, status=USAGE).stderr
    assert machine.node.attachments == {}


def test_no_plain_session_starts_with_a_node_that_needs_fused_reads(machine):
    with api_proxy(machine.service, needing_fused_reads) as (address, _):
        message = machine.volume("map", "data", "--api", address, status=FAILED).stderr
        for part in ("cannot invalidate keys", "rdma-core 47", "Linux 6.12", "nvme-rdma"):
            assert part in message
        assert (machine.map_device.read_text(), machine.node.attachments) == ("", {})
        assert "will refuse this line" in machine.volume("attach", "data", "--api", address).stderr


def test_detaching_all_spares_a_device_of_this_machine_unless_forced(mapped):
    mapped.ctl("volume", "attach", "data", "--host", "web2", "--mode", "ro")
    assert "/dev/rnbd0" in mapped.ctl.fails(CONFLICT, "volume", "detach", "data", "--all")
    assert len(mapped.node.attachments) == 2
    mapped.ctl("volume", "detach", "data", "--all", "--force")
    assert mapped.node.attachments == {}


def test_maps_take_turns(mapped):
    with open(mapped.root / "run/berth-host/lock") as lock:
        def let_go(note):
            assert "waiting for another map" in note and len(mapped.node.attachments) == 1
            lock.close()

        fcntl.flock(lock, fcntl.LOCK_EX)
        assert mapped.volume("map", "logs", on_first_note=let_go).stdout == "/dev/rnbd1\n"


def test_unmap_removes_only_that_device_and_then_detaches(mapped):
    mapped.volume("map", "logs")
    assert mapped.volume("unmap", "data").stderr == ""
    assert (mapped.root / "last_unmap").read_text() == "normal"
    assert mapped.attached_at_unmap == [True]
    assert mapped.devices() == ["rnbd1"]
    assert mapped.ctl.json("volume", "attachments", "data") == []
    assert "nothing to do" in mapped.volume("unmap", "data").stderr
    mapped.volume("unmap", "typo", status=NOT_FOUND)


def test_unmap_takes_ids(mapped):
    [host] = mapped.ctl.json("host", "list")
    volume = mapped.ctl.json("volume", "show", "data")
    mapped.volume("unmap", volume["id"], "--host", host["id"])
    assert mapped.devices() == [] and mapped.node.attachments == {}


def test_a_failed_flush_keeps_the_device_unless_forced(mapped):
    (mapped.root / "dev/rnbd0").unlink()
    (mapped.root / "dev/rnbd0").symlink_to("/proc/version")  # which has no fsync
    assert "cannot flush /dev/rnbd0" in mapped.volume("unmap", "data", status=FAILED).stderr
    assert mapped.devices() == ["rnbd0"] and len(mapped.node.attachments) == 1
    mapped.volume("unmap", "data", "--force")
    assert (mapped.root / "last_unmap").read_text() == "force"
    assert mapped.node.attachments == {}


def test_an_unconfirmed_detach_fails_and_can_be_repeated(mapped):
    fault = mapped.node.fail("delete attachments", "lose")
    assert "not confirmed" in mapped.volume("unmap", "data", status=UNREACHABLE).stderr
    fault.clear()
    mapped.volume("unmap", "data")
    assert mapped.devices() == [] and mapped.node.attachments == {}


def test_detach_does_not_fence_a_device_of_this_machine_by_accident(mapped):
    assert "mapped here as /dev/rnbd0" in mapped.ctl.fails(CONFLICT, "volume", "detach", "data")
    shutil.rmtree(mapped.disks)
    for verb in ("detach", "unmap"):
        assert "cannot tell" in mapped.ctl.fails(FAILED, "volume", verb, "data")
    assert len(mapped.node.attachments) == 1


@pytest.mark.parametrize("deleted", [False, True])
def test_unmap_finds_a_device_that_a_forced_detach_left(mapped, deleted):
    mapped.ctl("volume", "detach", "data", "--force")
    if deleted:
        mapped.ctl("volume", "delete", "data")
    assert mapped.volume("unmap", "data").stderr == ""
    assert mapped.devices() == []


def test_unmap_does_not_take_an_unknown_tenant_for_a_deleted_volume(mapped):
    mapped.ctl("tenant", "create", "rival")
    mapped.ctl = mapped.ctl.using(
        BERTH_TOKEN_FILE=None, BERTH_TOKEN=mapped.ctl("token", "create", "--tenant", "rival"))
    assert "tenant 'acme'" in mapped.volume("unmap", "data", status=NOT_FOUND).stderr
    assert mapped.devices() == ["rnbd0"]
    assert "still be attached" in mapped.volume("unmap", "data", "--force", status=NOT_FOUND).stderr
    assert mapped.devices() == [] and len(mapped.node.attachments) == 1


@pytest.mark.parametrize("verb", ["detach", "unmap"])
def test_an_unknown_host_is_not_taken_for_a_detached_one(mapped, verb):
    tenant = mapped.ctl.using(BERTH_TOKEN_FILE=None, BERTH_TOKEN=mapped.ctl("token", "create"))
    for ctl in (mapped.ctl, tenant):
        assert "no host wbe1" in ctl.fails(NOT_FOUND, "volume", verb, "data", "--host", "wbe1")
        assert "nothing to do" in ctl.run("volume", verb, "logs").stderr


@pytest.mark.parametrize("verb", ["detach", "unmap"])
def test_an_older_catalog_cannot_say_that_a_volume_is_detached(mapped, verb):
    mapped.node.generations["a change that the catalog lacks"] = 1000
    assert "[catalog_mismatch]" in mapped.ctl.fails(UNREACHABLE, "volume", verb, "logs")
