"""A real Ceph on loopback, with authentication and one OSD, by default in memory."""

import atexit
import contextlib
import copy
import functools
import itertools
import json
import pathlib
import shutil
import signal
import subprocess
import tempfile
import uuid

from harness.daemons import PATIENCE_SECONDS, free_port, freeze, wait_until

SETTINGS = """[global]
fsid = {fsid}
mon_host = v2:127.0.0.1:{port}
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
keyring = {folder}/keyring
run_dir = {folder}
crash_dir = {folder}
admin_socket =
log_file =
log_to_stderr = false
mon_cluster_log_file = /dev/null
mon_data = {folder}/mon
mon_data_avail_crit = 0
mon_allow_pool_delete = true
mon_max_pg_per_osd = 1000
mgr_data = {folder}/mgr
mgr_module_path = {folder}/mgr
mgr_stats_period = 1
osd_data = {folder}/osd
osd_objectstore = {store}
bluestore_block_size = 8G
memstore_device_bytes = 8589934592
osd_crush_chooseleaf_type = 0
osd_pool_default_size = 1
osd_pool_default_pg_autoscale_mode = off
osd_heartbeat_grace = 600
"""
# Each change of the cluster's map otherwise takes a second.
HURRIED = "paxos_propose_interval = 0.05\nmgr_tick_period = 1\nmon_tick_interval = 1\n"
KEYS = {
    "mon.": {"mon": "allow *"},
    "client.admin": {"mon": "allow *", "osd": "allow *", "mgr": "allow *"},
    "mgr.x": {"mon": "allow profile mgr", "osd": "allow *"},
    "osd.0": {"mon": "allow profile osd", "osd": "allow *", "mgr": "allow profile osd"},
    # As docs/ceph.md has it.
    "client.berth": {"mon": "profile rbd", "osd": "profile rbd"},
}


class Ceph:
    """Without a manager it starts sooner, and knows nothing of its space."""

    def __init__(self, has_manager=True, is_hurried=True, store="memstore"):
        self.folder = pathlib.Path(tempfile.mkdtemp(prefix="berth-ceph-"))
        self.conf, self.fsid, self.port = self.folder / "ceph.conf", uuid.uuid4(), free_port()
        self.conf.write_text(SETTINGS.format(store=store, **vars(self)) + HURRIED * is_hurried)
        self.has_manager, self.daemons = has_manager, {}
        self.names = (f"pool{i}" for i in itertools.count())

    def run(self, program, *words):
        return subprocess.run([program, "-c", self.conf, *map(str, words)], check=True, text=True,
                              stdout=subprocess.PIPE, timeout=PATIENCE_SECONDS).stdout

    def _write_keys(self):
        with (self.folder / "keyring").open("w") as keyring:
            key = self.run("ceph-authtool", "--gen-print-key").strip()
            for name, grants in KEYS.items():
                print(f"[{name}]\nkey = {key}", file=keyring)
                keyring.writelines(f'caps {kind} = "{grant}"\n' for kind, grant in grants.items())

    def _start(self, kind, name):
        """In /, as under systemd: Debian 13's OSD looks for its classes by a relative path."""
        self.daemons[kind] = subprocess.Popen(
            [f"ceph-{kind}", "-c", self.conf, "-i", name, "-f"], stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL, cwd="/")

    def __enter__(self):
        assert shutil.which("ceph-mon"), "Ceph is missing; use tests/run cluster"
        for directory in ("osd", "mgr"):
            (self.folder / directory).mkdir()
        self._write_keys()
        monmap, osd = self.folder / "monmap", uuid.uuid4()
        self.run("monmaptool", "--create", "--fsid", self.fsid, "--addv", "a",
                 f"[v2:127.0.0.1:{self.port}]", monmap)
        self.run("ceph-mon", "-i", "a", "--mkfs", "--monmap", monmap)
        self._start("mon", "a")
        self.run("ceph", "osd", "create", osd, 0)
        self.run("ceph-osd", "-i", 0, "--mkfs", "--osd-uuid", osd, "--no-mon-config")
        self._start("osd", "0")
        if self.has_manager:
            self._start("mgr", "x")
        return self

    def __exit__(self, *_):
        for daemon in self.daemons.values():
            daemon.kill()
            daemon.wait()
        shutil.rmtree(self.folder)

    def new_pool(self):
        name = next(self.names)
        self.run("ceph", "osd", "pool", "create", name, 4)
        return CephPool(self, name)

    def blocklisted(self):
        return set(self.run("ceph", "osd", "blocklist", "ls").split())

    @contextlib.contextmanager
    def stalled(self):
        freeze(self.daemons["osd"])
        try:
            yield
        finally:
            self.daemons["osd"].send_signal(signal.SIGCONT)


class CephPool:
    def __init__(self, ceph, name):
        self.ceph, self.name = ceph, name
        self.place = f"rbd:{name},user=berth,conf={ceph.conf}"
        self.images()  # which waits for the OSD

    def rbd(self, *words):
        return self.ceph.run("rbd", "--pool", self.name, *words)

    def with_settings(self, folder, **settings):
        """The same pool, for a node with a ceph.conf of its own."""
        twin, conf = copy.copy(self), folder / "ceph.conf"
        folder.mkdir(exist_ok=True)
        twin.socket = folder / "ceph.asok"
        settings["admin_socket"] = twin.socket
        conf.write_text(self.ceph.conf.read_text() + "[client]\n"
                        + "".join(f"{name} = {value}\n" for name, value in settings.items()))
        twin.place = f"rbd:{self.name},user=berth,conf={conf}"
        return twin

    def ask_client(self, *words):
        """Asks the librados in the node that was given this result of with_settings()."""
        return json.loads(self.ceph.run("ceph", "--admin-daemon", self.socket, *words))

    def configure(self, **settings):
        """In Ceph, where a setting overrules those of any client."""
        for name, value in settings.items():
            self.ceph.run("rbd", "config", "pool", "set", self.name, name, value)

    def osd_pool(self, command, *words):
        return self.ceph.run("ceph", "osd", "pool", command, self.name, *words)

    def is_full(self):
        pools = json.loads(self.ceph.run("ceph", "osd", "pool", "ls", "detail", "--format=json"))
        return any(pool["pool_name"] == self.name and "full" in pool["flags_names"].split(",")
                   for pool in pools)

    @contextlib.contextmanager
    def over_quota(self):
        self.osd_pool("set-quota", "max_bytes", 1)
        try:
            wait_until(self.is_full, "the pool to be full")
            yield
        finally:
            self.osd_pool("set-quota", "max_bytes", 0)

    @contextlib.contextmanager
    def stalled(self):
        """Only this pool's IO waits, since it lacks a second copy."""
        self.osd_pool("set", "size", 2)
        self.osd_pool("set", "min_size", 2)
        try:
            yield
        finally:
            self.osd_pool("set", "min_size", 1)

    def destroy(self):
        self.osd_pool("rm", self.name, "--yes-i-really-really-mean-it")

    def info(self, volume):
        return json.loads(self.rbd("info", volume.id, "--format=json"))

    def images(self):
        return set(self.rbd("ls").split())

    def await_objects(self, count):
        """The reconciler may be repeating a tombstone, which makes a record for a moment."""
        with contextlib.suppress(AssertionError):
            wait_until(lambda: len(self.objects()) == count, "the pool's objects")
            return
        assert len(self.objects()) == count, self.objects()

    def objects(self):
        """All but those that RBD keeps for the pool itself."""
        return {name for name in self.ceph.run("rados", "--pool", self.name, "ls").split()
                if "." in name}

    def await_empty(self):
        wait_until(lambda: not self.objects(), "the pool to be empty")

    def lockers(self, volume):
        locks = json.loads(self.rbd("lock", "ls", volume.id, "--format=json"))
        return [lock["address"] for lock in locks]

    def await_locker(self, volume):
        """An attach does not wait long for the image to open."""
        [address] = wait_until(lambda: self.lockers(volume), "the lock")
        return address


@functools.cache
def shared_ceph():
    """One for all tests of a process."""
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    ceph = stack.push(Ceph())
    return ceph.__enter__()
