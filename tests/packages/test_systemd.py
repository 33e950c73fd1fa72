"""The life of one machine that is server and compute host, from installing to purging. The tests
build on each other."""

import contextlib
import json
import pathlib
import re
import shutil
import tempfile

import pytest

from harness import kernel
from harness.daemons import PATIENCE_SECONDS, wait_until
from packages.machine import DISK, HERE, SHARED, Machine

NAMES = ["berth-cli", "berth-server", "berth-host"]
UNITS = ["berth-api", "berth-blockd", "berth-agent"]
INSTALL = "dpkg -i " + " ".join(f"{SHARED}/{name}.deb" for name in NAMES)
CTL = "berthctl --tenant acme"
INIT = f"berthctl init --rdma 192.0.2.1 --disk $(realpath {DISK})"
JOIN = "berthctl join --api https://192.0.2.1:7420 --ca-file /etc/berth/ca.crt"
POOLS = "berthctl pool list --json"
READS = "awk '{print $1}' /sys/block/$(basename $(realpath $(findmnt -no SOURCE /data)))/stat"


@pytest.fixture(scope="module")
def guest(packages):
    with tempfile.TemporaryDirectory(prefix="berth-") as name:
        for package in NAMES:
            shutil.copy(packages[package], f"{name}/{package}.deb")
        machine = Machine(pathlib.Path(name))
        yield machine
        machine.power_off()


@pytest.fixture
def machine(guest, request):
    failures = request.session.testsfailed
    yield guest
    if request.session.testsfailed > failures:
        print(guest("journalctl -n 80; systemctl --failed"))


def attach(machine, name):
    volume = json.loads(machine(f"{CTL} volume create {name} --size 256MiB --json"))
    link = f"/dev/disk/by-id/berth-{volume['id']}"
    machine(f"{CTL} volume attach {name} >/dev/null; udevadm wait --timeout 120 {link}")
    return link


def await_health(machine, **wanted):
    def health():
        status, output = machine.attempt(POOLS)
        return status == 0 and {pool["name"]: pool["health"] for pool in json.loads(output)}

    wait_until(lambda: health() == wanted, f"pools that are {wanted}", 2 * PATIENCE_SECONDS)


@contextlib.contextmanager
def verified_load(machine):
    def await_verification():
        target = int(machine(READS)) + 128
        machine.wait_for(f"! systemctl -q is-active load || (($({READS}) > {target}))")

    fio = kernel.verify_command(
        "/data/load", "--bs=16k", "--size=4M", "--time_based", "--rate_iops=40", "--runtime=1h",
        "--verify_backlog=64", "--serialize_overlap=1", "--aux-path=/run",
        "--trigger-file=/run/stop")
    machine("fallocate -l 4M /data/load; systemd-run --unit load "
            f"-p StandardOutput=truncate:/run/load {' '.join(map(str, fio))}")
    await_verification()
    try:
        yield
        await_verification()
        machine("systemctl is-active load")
    finally:
        machine("touch /run/stop")
        machine.wait_for("! systemctl -q is-active load")
    assert "err= 0" in machine("cat /run/load")
    machine("! systemctl -q is-failed load && mountpoint /data")


def test_installing_starts_nothing(machine):
    machine(INSTALL)
    assert [machine.property(unit, "ActiveState") for unit in UNITS] == ["inactive"] * 3
    assert "berthctl init" in machine("berthctl doctor")


def test_one_command_sets_up_the_server_and_one_the_host(machine):
    assert "Berth is serving" in machine(INIT)
    assert machine("grep ^pool /etc/berth/blockd.conf") == f"pool = default=disk:{DISK}"
    machine(f"{JOIN}; berthctl tenant create acme")
    link = attach(machine, "data")
    machine(f"mkfs.ext4 -q {link}; echo '{link} /data ext4 _netdev,nofail 0 2' >>/etc/fstab;"
            "systemctl daemon-reload; systemctl start data.mount; echo precious >/data/file; sync")
    findings = json.loads(machine("berthctl doctor --json"))["findings"]
    assert [each for each in findings if each["result"] != "ok"] == []
    assert {"access", "api", "gid", "io_uring", "link", "lvm", "memlock", "module", "mtu",
            "o_direct", "pool", "udev"} <= {each["check"] for each in findings}
    assert machine.property("berth-agent", "StatusText").startswith("Volumes: 1 (0 in an outage")
    assert '"192.0.2.1:' in machine("berthctl audit --json")


def test_init_again_leaves_the_node_and_its_disk_alone(machine):
    pid = machine.property("berth-blockd", "MainPID")
    assert "wrote" not in machine(f"{INIT} --force")
    assert "in use" in machine.fails(f"berthctl pool format {DISK} --force")
    assert machine.property("berth-blockd", "MainPID") == pid


def test_further_pools_are_added_and_a_volume_moves_between_them(machine):
    machine("mkfs.xfs -q /dev/vdb; echo '/dev/vdb /srv/berth xfs defaults 0 0' >>/etc/fstab;"
            "systemctl daemon-reload; mount --mkdir /srv/berth; chown berth-blockd: /srv/berth;"
            "echo 'pool = files=/srv/berth' >>/etc/berth/blockd.conf")
    assert "in use" in machine.fails("berthctl init --disk more=/dev/vdb --force")
    machine("berthctl pool format /srv/more --size 64MiB")
    assert machine("stat -c '%U %a' /srv/more") == "berth-blockd 600"
    machine("berthctl init --disk more=/srv/more")
    await_health(machine, default="ok", files="ok", more="ok")
    machine(f"""{CTL} volume create old --size 1MiB --pool files; {CTL} volume move old --pool more
        berthctl doctor server""")


def test_the_servers_are_confined(machine):
    assert machine("systemd-analyze verify --man=no berth-api.socket berth-soft-roce@eth0.service "
                   + " ".join(f"{unit}.service" for unit in UNITS)) == ""
    for unit in UNITS[:2]:
        print(machine(f"systemd-analyze security --threshold=20 {unit} | tail -1"))
        pid = machine.property(unit, "MainPID")
        assert machine(f"stat -c %U /proc/{pid}/") == unit
        assert re.search(r"^CapPrm:\s+0+$", machine(f"cat /proc/{pid}/status"), re.MULTILINE)
        machine.fails(f"runuser -u {unit} -- cat /etc/berth/tls.key")
    for path in ("/var/lib/berth/node", "/srv/more", DISK):
        machine.fails(f"runuser -u berth-api -G berth-blockd -g berth-api -- test -r {path}")
    assert machine("find /dev -type b -user berth-blockd") == machine(f"realpath {DISK}")
    assert machine("id -nG berth-blockd") == "berth-blockd"


def test_what_a_tenant_writes_changes_nothing_on_the_host(machine):
    uuid = machine("blkid -o value -s UUID /dev/vdb")
    twin, physical = attach(machine, "twin"), attach(machine, "physical")
    machine(f"""mkfs.ext4 -q -U {uuid} -L theirs {twin}
        truncate -s 64M /run/image; loop=$(losetup --find --show /run/image)
        vgcreate theirs $loop; lvcreate -an -Zn -L 8M theirs; udevadm settle
        while systemctl -q is-active lvm-activate-theirs; do :; done
        vgchange -an theirs; losetup -d $loop
        dd if=/run/image of={physical} bs=1M count=2 conv=fsync
        udevadm trigger --settle --subsystem-match=block --action=add""")
    assert machine(f"realpath /dev/disk/by-uuid/{uuid}") == "/dev/vdb"
    assert "can't find LABEL=theirs" in machine.fails("mount LABEL=theirs /mnt")
    assert "theirs" not in machine("vgs; dmsetup ls; ls -R /dev/disk")
    assert "theirs" in machine(
        f"vgs --config 'devices/global_filter=[\"a|.*|\"]' --devices {physical}")


def test_reinstalling_under_load_gives_no_error(machine):
    before = [machine.property(unit, "MainPID") for unit in UNITS]
    with verified_load(machine):
        machine(INSTALL)
        machine(f"{CTL} volume resize data --size 300MiB")
        machine.wait_for("(($(blockdev --getsize64 $(findmnt -no SOURCE /data)) == 300 << 20))")
    assert not {"0", *before} & {machine.property(unit, "MainPID") for unit in UNITS}


def test_hung_daemons_are_restarted_by_the_watchdog(machine):
    machine("mkdir /run/systemd/system/berth-.service.d -p; printf '[Service]\\nWatchdogSec=20s' "
            ">/run/systemd/system/berth-.service.d/quick.conf; systemctl daemon-reload;"
            f"systemctl restart {' '.join(UNITS)}")
    api, node, agent = (machine.property(unit, "MainPID") for unit in UNITS)
    shutil.copytree(HERE.parent / "harness", machine.folder / "harness")
    with verified_load(machine):
        machine(f"""kill -STOP {api} {agent}; cd {SHARED}
systemd-run --same-dir --collect --description=tracer /usr/bin/python3 -Bc '
import os; from harness import supervisor
with supervisor.stuck_thread({node}, "berth-worker"):
    os.waitpid(-1, supervisor.WAIT_FOR_THREADS)'""")
        for unit in UNITS:
            machine.wait_for(f"(($(systemctl show --value -p NRestarts {unit}))) && "
                             f"systemctl is-active {unit}")
    journal = machine("journalctl -u 'berth-*'")
    assert "a worker is stuck" in journal and journal.count("Watchdog timeout") == 3
    machine("rm -r /run/systemd/system/berth-.service.d; systemctl daemon-reload")


@pytest.mark.parametrize("unit", UNITS)
def test_a_bad_config_fails_a_start_but_no_running_daemon(machine, unit):
    config = f"/etc/berth/{unit.removeprefix('berth-')}.conf"
    pid = machine.property(unit, "MainPID")
    machine(f"systemctl reload {unit}")
    machine.wait_for(f"journalctl -u {unit} -g 'read the settings again'")
    machine(f"sed -i '1i log_level = loud' {config}")
    machine.fails(f"systemctl reload {unit}")
    machine(f"kill -HUP {pid}")
    machine.wait_for(f"journalctl -u {unit} -g 'keeping the old settings: {config}:1: log_level'")
    assert machine.property(unit, "MainPID") == pid

    machine.fails(f"systemctl restart {unit}")
    machine.wait_for(f"journalctl -u {unit} -n 8 -o cat | grep \"^{config}:1: log_level: 'loud'\"")
    machine(f"sed -i 1d {config}; systemctl reset-failed; systemctl restart {unit}")


def test_a_request_starts_the_api_but_never_in_plain_http(machine):
    machine("systemctl stop berth-api.service; berthctl tenant list")
    machine("cp /etc/berth/api.conf /run; sed -i /^tls_/d /etc/berth/api.conf")
    machine.fails("systemctl restart berth-api")
    machine.wait_for("journalctl -u berth-api -p err -g 'plain HTTP'")
    machine("cp /run/api.conf /etc/berth; systemctl reset-failed; systemctl restart berth-api")


def test_the_operators_token_is_replaced_and_a_backup_restored_as_the_guide_says(machine):
    machine("mv /etc/berth/admin.token /run/old; berthctl init; berthctl tenant list")
    machine.fails("berthctl tenant list --token-file /run/old")
    machine("""berthctl backup create --file berth.backup
        systemctl stop berth-api.socket berth-api.service
        install -o berth-api -m 600 berth.backup /var/lib/berth/api/
        runuser -u berth-api -- berth-api --restore /var/lib/berth/api/berth.backup
        systemctl start berth-api; berthctl backup adopt --keep-tokens; berthctl check""")


def test_after_a_reboot_the_mount_is_back(machine):
    machine("echo unsynced >/data/last")
    machine.reboot()
    machine.wait_for("mountpoint /data")
    assert machine("cat /data/file /data/last") == "precious\nunsynced"
    order = ["Unmounted data.mount", "Stopping berth-agent", "Stopping berth-blockd"]
    assert re.findall("|".join(order), machine("journalctl -b -1 -o cat _PID=1"))[-3:] == order
    order = ["Started berth-agent", "Mounted data.mount"]
    assert re.findall("|".join(order), machine("journalctl -b -o cat _PID=1")) == order


def test_a_node_starts_without_its_disk_and_takes_it_when_it_comes(machine):
    """Binding the driver again is like plugging the disk in."""
    slot = machine(f"basename $(realpath /sys/block/$(basename $(realpath {DISK}))/device)")
    driver = "/sys/bus/virtio/drivers/virtio_blk"
    machine(f"systemctl stop berth-blockd; echo {slot} >{driver}/unbind; udevadm settle;"
            "systemctl start berth-blockd")
    pid = machine.property("berth-blockd", "MainPID")
    await_health(machine, default="missing", files="ok", more="ok")
    assert f"cannot find {DISK}" in machine.fails("berthctl doctor server")
    machine(f"echo {slot} >{driver}/bind")
    await_health(machine, default="ok", files="ok", more="ok")
    assert machine.property("berth-blockd", "MainPID") == pid
    assert machine("dd if=/data/file iflag=direct status=none") == "precious"


def test_doctor_finds_a_disk_that_the_node_may_not_open_and_init_mends_that(machine):
    machine("rm /etc/systemd/system/berth-blockd.service.d/disks.conf; systemctl daemon-reload;"
            f"rm /etc/udev/rules.d/99-berth-disks.rules; chown root {DISK}")
    findings = machine.fails("berthctl doctor server")
    assert f"cannot open {DISK}" in findings and "no DeviceAllow" in findings
    machine("berthctl init; berthctl doctor server")
    await_health(machine, default="ok", files="ok", more="ok")


def test_soft_roce_is_set_up_by_a_unit(machine):
    machine("ip link add my-link up type dummy; systemctl enable --now berth-soft-roce@my-link;"
            "systemctl restart berth-soft-roce@my-link")
    assert "ip link set my-link mtu 9000" in machine("berthctl doctor server")


def test_a_pool_that_the_node_cannot_reach_is_pointed_out(machine):
    assert "is closed to" in machine.fails("berthctl init --force --pool-dir /home/pool")
    machine("mount -t tmpfs -o uid=berth-blockd none /srv/berth")
    assert "mounted over" in machine.fails("berthctl doctor server")
    machine("umount /srv/berth")


def test_purging_keeps_the_data(machine):
    machine(f"systemctl stop data.mount; dpkg --purge {' '.join(NAMES)}")
    machine.fails("pgrep ^berth- || command -v berthctl")
    machine(INSTALL)
    machine.wait_for("mountpoint /data || mount /data")
    assert machine("cat /data/file") == "precious"
    assert "data" in machine(f"{CTL} volume list")
