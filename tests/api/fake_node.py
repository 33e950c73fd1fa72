"""A node in memory that follows docs/node-protocol.md strictly, and fails on request. It stands in
for berth-blockd where a test needs RDMA listeners or a fault."""

import collections
import http.server
import json
import secrets
import socketserver
import threading

from harness.daemons import PATIENCE_SECONDS
from harness.rest import Client

ENVELOPE = {"epoch", "restores", "generation", "horizon", "deleted", "wait", "about", "term"}
SETTINGS = {"qos", "policy", "thick", "revision", "source", "has_data", "block_bytes"}
KINDS = {"policies": "qos", "pools": "pol", "snapshots": "snp"}
FIELDS = {
    "volumes": {"pool", "size_bytes"},
    "sessions": {"tenant"},
    "attachments": {"session", "volume", "mode", "device_id"},
    "tenants": {"quota"},
    "policies": set(),
    "pools": {"name", "capacity"},
}
STATUS = {"not_found": 404, "size_unsupported": 422, "busy": 503, "store_failed": 500,
          "no_space": 507}
PRIVATE_DETAIL = "/srv/pools/private"
NVME_LISTENER = {"address": "192.0.2.1", "port": 4420, "up": True, "max_io_bytes": 131072,
                 "max_commands": 1024}
TCP_LISTENER = NVME_LISTENER | {"tls": "optional"}
# What a node might give for a session over TCP.
TCP_CREDENTIAL = {
    "subsystem_nqn": "nqn.s", "host_nqn": "nqn.h",
    "secrets": {"generation": 1, "spent": False, "host_secret": "h", "controller_secret": "c",
                "tls_key": "k", "tls_identity": "NVMe1R01 nqn.h nqn.s d", "tls_psk": "6b" * 32}}


class Refusal(Exception):
    """Its argument is the problem's code."""


class Fault:
    """Meets every message of a step, such as "create volumes", "delete sessions" or "credential",
    until it is cleared. `action` is a problem's code, or one of:

    hold         waits for clear() before the message takes effect
    hold_reply   waits for clear() after it has
    stall        the same as hold, but a message with `"wait": false` is answered busy
    lose         drops the connection before the message takes effect
    lose_reply   drops the connection after it has
    """

    def __init__(self, step, action):
        self.step, self.action = step, action
        self.reached, self.cleared = threading.Event(), threading.Event()

    def wait(self):
        assert self.reached.wait(PATIENCE_SECONDS), f"no message to {self.step} came"

    def clear(self):
        self.cleared.set()

    def meet(self, may_wait, has_taken_effect):
        if self.action.endswith("_reply") != has_taken_effect:
            return
        self.reached.set()
        if self.action == "stall" and not may_wait:
            raise Refusal("busy")
        if self.action.startswith(("hold", "stall")):
            self.cleared.wait(PATIENCE_SECONDS)
        elif self.action.startswith("lose"):
            raise ConnectionError
        else:
            raise Refusal(self.action)


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, reply = 200, self.server.node.serve(self.command, self.path, text)
        except Refusal as refusal:
            code = refusal.args[0]
            status, reply = STATUS.get(code, 409), {"code": code, "detail": PRIVATE_DETAIL}
        except AssertionError as violation:
            self.server.node.violations.append(f"{self.path} {text}: {violation}")
            status, reply = 400, {"code": "invalid_request"}
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass


class Server(socketserver.ThreadingUnixStreamServer):
    request_queue_size = 256


class FakeNode:
    """What a correct berth-api never sends is collected, and fails the `with` block."""

    def __init__(self, folder):
        self.socket = folder / "node.sock"
        self.id = "nod_" + secrets.token_hex(12)
        self.rdma = [{"address": "ip:192.0.2.1", "port": 1234, "keys": "plain"}]
        self.nbd = [{"host": "127.0.0.1", "port": 10809, "tls": "optional"}]
        self.nvme, self.nvme_tcp, self.pools = [], [], ["default"]
        self.ailing_volumes = {}
        self.volumes, self.sessions, self.attachments = {}, {}, {}
        self.settings = {}  # the newest message about each object
        self.credentials = {}
        self.device_ids = collections.defaultdict(set)
        self.epoch, self.horizon, self.generations = None, 0, {}
        self.faults, self.violations = [], []
        self.steps = []  # of all messages, in the order of their arrival
        self.lock = threading.Lock()
        self.server = None

    def start(self):
        self.server = Server(str(self.socket), Handler)
        self.server.node = self
        threading.Thread(target=self.server.serve_forever, args=(0.01,)).start()
        return self

    def stop(self):
        self.clear_faults()
        self.server.shutdown()
        self.server.server_close()
        self.server = None
        self.socket.unlink()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self.server:
            self.stop()
        assert self.violations == []

    def fail(self, step, action):
        self.faults.append(Fault(step, action))
        return self.faults[-1]

    def clear_faults(self):
        for fault in self.faults:
            fault.clear()

    def serve(self, method, path, text):
        if (method, path) == ("GET", "/v1/node"):
            return self.status()
        if path == "/v1/backup":
            return self.take_step("backup", lambda: {"id": self.id, "keys": [], "metering": []})
        if path.startswith(("/v1/activity", "/v1/metering", "/v1/objects")):
            raise Refusal("not_found")
        _, version, collection, object_id, *rest = path.split("/")
        assert version == "v1" and object_id[:4] == KINDS.get(collection, collection[:3]) + "_"
        if rest in (["usage"], ["failure"]):
            raise Refusal("not_found")
        if method == "GET":
            assert (collection, rest) == ("attachments", ["export"])
            return self.take_step("export", lambda: {
                "name": f"nbd-1-{object_id}-proof", "tls_identity": object_id, "tls_key": "6b"})
        message = json.loads(text)
        if method == "POST":
            assert (collection, rest) == ("sessions", ["credential"])
            return self.take_step("credential", lambda: self.credential(object_id, message))
        assert method == "PUT" and not rest
        collection = "volumes" if collection == "snapshots" else collection
        step = f"{'delete' if message.get('deleted') else 'create'} {collection}"
        return self.take_step(
            step, lambda: self.put(collection, object_id, message), message.get("wait", True))

    def take_step(self, step, work, may_wait=True):
        self.steps.append(step)
        faults = [each for each in self.faults if each.step == step and not each.cleared.is_set()]
        for fault in faults:
            fault.meet(may_wait, has_taken_effect=False)
        with self.lock:
            reply = work()
        for fault in faults:
            fault.meet(may_wait, has_taken_effect=True)
        return reply

    def status(self):
        pools = [{"name": name, "cache": "writethrough", "block_bytes": 512,
                  "total_bytes": 1 << 40, "free_bytes": 1 << 39, "max_volume_bytes": 1 << 60,
                  "full": False, "reflinks": True, "health": "ok"} for name in self.pools]
        return {"id": self.id, "version": "0.1.0", "epoch": self.epoch, "restores": 0,
                "restored": False, "ailing_volumes": self.ailing_volumes,
                "generation": max(self.generations.copy().values(), default=0), "rdma": self.rdma,
                "nvme": self.nvme, "nvme_tcp": self.nvme_tcp, "nbd": self.nbd, "pools": pools}

    def put(self, collection, object_id, message):
        generation = message["generation"]
        assert 1 <= message["horizon"] <= generation
        self.epoch = self.epoch or message["epoch"]
        if message["epoch"] != self.epoch:
            raise Refusal("epoch_mismatch")
        if generation < max(self.horizon, self.generations.get(object_id, 0)):
            raise Refusal("stale_generation")
        self.horizon = max(self.horizon, message["horizon"])
        fields = {name: value for name, value in message.items() if name not in ENVELOPE}
        if message.get("deleted"):
            assert not any(object_id in each.values() for each in self.attachments.values())
            self.settings.pop(object_id, None)
            if collection in ("volumes", "sessions", "attachments"):
                getattr(self, collection).pop(object_id, None)
        else:
            assert set(fields) - SETTINGS == FIELDS[collection]
            self.settings[object_id] = fields
            if collection in ("volumes", "sessions", "attachments"):
                self.create(collection, object_id,
                            {name: fields[name] for name in FIELDS[collection]})
        self.generations[object_id] = generation
        return {}

    def create(self, collection, object_id, fields):
        objects = getattr(self, collection)
        if object_id in objects:
            if collection == "volumes":
                known = objects[object_id]
                known["size_bytes"] = fields["size_bytes"] = max(
                    known["size_bytes"], fields["size_bytes"])
            assert objects[object_id] == fields
            return
        assert object_id not in self.generations, "it has been deleted"
        if collection == "volumes":
            assert fields["pool"] in self.pools and fields["size_bytes"] % 4096 == 0
        elif collection == "sessions":
            self.issue(object_id, 1)
        else:
            self.check_attachment(**fields)
        objects[object_id] = fields

    def check_attachment(self, session, volume, mode, device_id):
        assert session in self.sessions and volume in self.volumes
        assert 1 <= device_id < 1 << 32 and device_id not in self.device_ids[session]
        self.device_ids[session].add(device_id)
        writers = [each for each in self.attachments.values()
                   if each["volume"] == volume and each["mode"] != "ro"]
        assert mode == "ro" or len(writers) < {"rw": 1, "migration": 2}[mode]

    def issue(self, session_id, generation):
        self.credentials[session_id] = {
            "generation": generation, "spent": False, "expires_at": 1800000000,
            "name": f"berth-1-{session_id}-{generation}-{secrets.token_hex(16)}",
            "live_paths": self.credentials.get(session_id, {}).get("live_paths", 0)}

    def credential(self, session_id, message):
        assert set(message) in (set(), {"replaces", "force"})
        if session_id not in self.sessions:
            raise Refusal("not_found")
        current = self.credentials[session_id]
        replaces = message.get("replaces", 0)
        if replaces > current["generation"]:
            raise Refusal("unknown_generation")
        if replaces == current["generation"]:
            if current["live_paths"] and not message["force"]:
                raise Refusal("session_live")
            self.issue(session_id, replaces + 1)
        return self.credentials[session_id]


class SlowNode(FakeNode):
    """Works out its status at once, and sends it when it is let."""

    def __init__(self, folder):
        super().__init__(folder)
        self.answers, self.asked = threading.Event(), 0
        self.answers.set()

    def status(self):
        status = super().status()
        self.asked += 1
        self.answers.wait(PATIENCE_SECONDS)
        return status


class NvmeNode(FakeNode):
    """Takes NVMe sessions too, and gives them all the same credential."""

    def __init__(self, folder):
        super().__init__(folder)
        self.nvme_credential, self.nvme_sessions = TCP_CREDENTIAL, {}

    def put(self, collection, object_id, message):
        if terms := {name: message.pop(name) for name in list(message) if name.startswith("nvme_")}:
            self.nvme_sessions[object_id] = terms
        return super().put(collection, object_id, message)

    def credential(self, session_id, message):
        if session_id in self.nvme_sessions:
            return self.nvme_credential
        message.pop("fused_reads", None)
        return super().credential(session_id, message)


class Relay(FakeNode):
    """Passes everything on to a real node, but claims its own RDMA listeners."""

    def __init__(self, folder, blockd):
        super().__init__(folder)
        self.blockd = Client(blockd.address)

    def serve(self, method, path, text):
        response = self.blockd.request(method, path, text)
        if response.status != 200:
            raise Refusal(response.body["code"])
        listeners = {"rdma": self.rdma, "nvme": self.nvme, "nvme_tcp": self.nvme_tcp}
        return response.body | listeners if path == "/v1/node" else response.body
