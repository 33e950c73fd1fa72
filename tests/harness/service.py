"""A whole Berth service as the tests of its data path and the benchmarks use it."""

import contextlib
import json
import os
import pathlib

from harness import daemons, kernel, nvme
from harness.export import Export

ADDRESSES = ("192.0.2.1", "192.0.2.129")
LAB_ADDRESSES = [*ADDRESSES, "2001:db8:1::1", "198.51.100.1", "198.51.100.2"]
MIB = 1 << 20
TCP_LISTEN = "0A"
RNBD, NVME = "rnbd", "nvme-rdma"


class OverTcp(str):
    """One way to use nvme-tcp. Each of them equals the protocol's name."""

    label: str
    options: tuple[str, ...]  # what the host adds to the API's `connect_args`
    tls: bool

    def __new__(cls, label, options=(), tls=False):
        way = super().__new__(cls, "nvme-tcp")
        way.label, way.options, way.tls = label, options, tls
        return way

    def listener(self, address):
        return f"--nvme-tcp={address},tls={'required' if self.tls else 'optional'}"


NVME_TCP = OverTcp("nvme-tcp")
TCP_DIGESTS = OverTcp("nvme-tcp-digests", options=("--hdr-digest", "--data-digest"))
TCP_TLS = OverTcp("nvme-tcp-tls", tls=True)
ANY_NVME = (NVME, NVME_TCP)


class Volume:
    def __init__(self, service, client, tenant, name, size, **fields):
        self.service, self.client, self.tenant, self.name = service, client, tenant, name
        self.id = client.create(
            f"/v1/tenants/{tenant}/volumes", name=name, size_bytes=size, **fields)["id"]
        self.route = f"/v1/tenants/{tenant}/volumes/{name}"
        self.node = service.blockd
        self.file = None if self.node.disk else self.node.pool / self.id

    def stored(self, size, offset=0):
        """Reads the pool, past the server."""
        if self.node.disk:
            return self.node.stored(self.id, size, offset)
        with self.file.open("rb") as file:
            return os.pread(file.fileno(), size, offset)

    def allocated(self):
        """The space that its data has, or that is reserved for it."""
        if not self.node.disk:
            return self.file.stat().st_blocks * 512
        with self.node.disk.copy(self.node) as copy:
            found = copy.contents()[self.id]
        # Rounding to whole clusters leaves out the few pages of a small map.
        return found["size_bytes"] if found["thick"] else found["held_bytes"] >> 16 << 16

    def set_qos(self, qos):
        return self.client.expect(200, "PATCH", self.route, {"qos": qos})

    def io(self):
        return self.client.get(f"{self.route}/usage")["io"]

    def attach(self, host="h1", **fields):
        if self.service.protocol != RNBD:
            fields = {"protocol": self.service.protocol} | fields
        body = self.client.create(f"{self.route}/attachments", host=host, **fields)
        return (NvmeAttachment if "nvme" in body else Attachment)(self, body)

    def export(self, **fields):
        body = self.client.create(f"{self.route}/attachments", protocol="nbd", **fields)
        return Export(self, body, self.service.folder)


class Attachment:
    def __init__(self, volume, body):
        self.volume, self.id, self.session_id = volume, body["id"], body["session_id"]
        self.route = f"{volume.route}/attachments/{self.id}"
        self.credentials = f"/v1/tenants/{volume.tenant}/sessions/{self.session_id}/credentials"
        self.body = body
        self._take(body)

    def _take(self, body):
        self.line = body["rnbd"]["map_device"]
        return body["credential"]

    def refresh(self):
        """Fetches the current credential."""
        return self._take(self.volume.client.get(self.route))

    def replace_credential(self, force=True):
        body = {"replaces": self.refresh()["generation"], "force": force}
        self.volume.client.expect(200, "POST", self.credentials, body)
        self.refresh()

    def map(self):
        return kernel.map_device(self.line)

    def map_with_wrong_secret(self):
        name = kernel.setting(self.line, "sessname")
        return kernel.map_device(self.line.replace(name, altered(name)))

    def detach(self):
        self.volume.client.delete(self.route)


class NvmeAttachment(Attachment):
    def _take(self, body):
        self.nvme = body["nvme"]
        return self.nvme

    def connect_options(self):
        protocol = self.volume.service.protocol
        return protocol.options if protocol == NVME_TCP else ()

    def map(self):
        return nvme.connect(self.nvme, *self.connect_options())

    def map_with_wrong_secret(self):
        """Without authentication, the subsystem's name is the secret."""
        right = self.nvme.get("host_secret", self.nvme["subsystem_nqn"])
        wrong = self.nvme.get("controller_secret", altered(right))
        return nvme.connect(json.loads(json.dumps(self.nvme).replace(right, wrong)),
                            *self.connect_options())


def altered(secret):
    return secret[:-1] + ("1" if secret.endswith("0") else "0")


def unmap_all():
    kernel.unmap_all()
    nvme.disconnect_all()


class Service(contextlib.ExitStack):
    """Runs for the length of a `with` block. Every tenant may use the hosts h1, h2 and h3.

    With a `protocol` of ANY_NVME, it serves that at the addresses in `rdma` too, and attaches
    with it."""

    protocol = RNBD
    volume_defaults = {}  # fields of new volumes that are not clones

    def __init__(self, folder, pool, rdma=ADDRESSES[:1], arguments=(), pool_settings="",
                 observer=None, catalog=None, protocol=RNBD):
        super().__init__()
        self.folder, self.observer, self.protocol = folder, observer, protocol
        if protocol == NVME_TCP:
            arguments = [*map(protocol.listener, rdma), *arguments]
        elif protocol == NVME:
            arguments = [*(f"--nvme-rdma={address}" for address in rdma), *arguments]
            rdma = [address.replace(":4000", "") for address in rdma]  # one port takes one
        self.blockd = daemons.Blockd(folder, rdma, pool, arguments, pool_settings)
        self.api = daemons.Api(folder, self.blockd.socket, catalog=catalog)
        self.tenants = {}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.blockd)
            stack.enter_context(self.api)
            if os.environ.get("IN_LAB"):
                stack.callback(unmap_all)
            self._await_ready()
            self.push(stack.pop_all())
        return self

    def _await_ready(self):
        self.operator = self.api.operator(self.observer)
        daemons.wait_until(lambda: self.operator.request("GET", "/readyz").status == 200, "ready")

    def await_pool(self, query=""):
        """A node starts even if Ceph has yet to answer."""
        daemons.wait_until(
            lambda: self.operator.get(f"/v1/pools/default{query}")["health"] == "ok", "the pool")

    def restart(self):
        self.api.stop()
        self.blockd.restart()
        self.api.start()
        self._await_ready()

    def sql(self, statement, *values):
        return self.api.catalog.sql(statement, *values)

    def await_reconciler(self):
        daemons.wait_until(lambda: not self.sql("SELECT 1 FROM changes"), "the reconciler")

    def tenant(self, name):
        """Returns a client with the tenant's own token."""
        if name not in self.tenants:
            self.operator.create("/v1/tenants", name=name)
            is_open = os.environ.get("IN_LAB") and not nvme.kernel_authenticates()
            access = {"nvme_access": {"addresses": LAB_ADDRESSES}} if is_open else None
            for host in ("h1", "h2", "h3"):
                self.operator.request("POST", "/v1/hosts", {"name": host})
                self.operator.expect(204, "PUT", f"/v1/hosts/{host}/tenants/{name}", access)
            token = self.operator.create(f"/v1/tenants/{name}/tokens", role="admin")["token"]
            self.tenants[name] = self.operator.with_token(token)
        return self.tenants[name]

    def volume(self, name="disk", size=64 * MIB, tenant="acme", **fields):
        defaults = {} if "source" in fields else self.volume_defaults
        return Volume(self, self.tenant(tenant), tenant, name, size, **defaults | fields)

    def berthctl(self, *words, tenant="acme"):
        """Returns the command line, for the host h1 and with the operator's token."""
        return ["env", "BERTH_HOST=h1", daemons.program("berthctl"), "--api", self.api.address,
                "--token-file", self.api.token_file, "--tenant", tenant, *words]

    def map_with_berthctl(self, name, *options):
        if self.protocol in ANY_NVME and "--protocol" not in options:
            options = ("--protocol", self.protocol, *options)
        node = pathlib.Path(kernel.run(*self.berthctl("volume", "map", name, *options)).strip())
        return (nvme.Device if node.name.startswith("nvme") else kernel.Device)(node.name)

    def await_log(self, text, count=1):
        self.blockd.await_log(text, count)

    def count_rdma_objects(self, kind):
        threads = os.listdir(f"/proc/{self.blockd.process.pid}/task")
        listed = json.loads(kernel.run("rdma", "-j", "resource", "show", kind))
        return len([item for item in listed if str(item.get("pid")) in threads])

    def descriptors(self):
        """What each descriptor of berth-blockd stands for, by its number."""
        targets = {}
        for path in pathlib.Path(f"/proc/{self.blockd.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets[path.name] = os.readlink(path)
        return targets

    def count_descriptors(self):
        """Leaves out sockets, since the API's connections come and go."""
        return sum("socket:" not in target for target in self.descriptors().values())

    def count_tcp_connections(self):
        sockets = set(self.descriptors().values())
        rows = [line.split() for family in ("tcp", "tcp6")
                for line in pathlib.Path("/proc/net", family).read_text().splitlines()[1:]]
        return sum(f"socket:[{row[9]}]" in sockets and row[3] != TCP_LISTEN for row in rows)

    def resources(self):
        """What berth-blockd holds, as the kernel counts it."""
        counts = {kind: self.count_rdma_objects(kind) for kind in ("qp", "mr", "pd", "cq", "srq")}
        counts["pinned_kib"] = self.blockd.memory_kib("VmPin")
        # Each check of the listeners' health holds an ID and a descriptor for a moment.
        looks = [(self.count_rdma_objects("cm_id"), self.count_descriptors()) for _ in range(3)]
        counts["cm_id"], counts["descriptors"] = map(min, zip(*looks))
        if self.protocol == NVME_TCP:
            counts["connections"] = self.count_tcp_connections()
        return counts

    def await_resources(self, expected):
        try:
            daemons.wait_until(lambda: self.resources() == expected, "resources to return")
        except AssertionError:
            assert self.resources() == expected
