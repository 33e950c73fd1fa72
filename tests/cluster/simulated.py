"""Nodes that speak the protocol over TLS and store nothing, so that hundreds fit on one machine."""

import base64
import collections
import contextlib
import hashlib
import http.server
import json
import secrets
import socket
import ssl
import subprocess
import threading


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1

    def answer(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = json.dumps(self.server.node.serve(self.path, json.loads(text or "{}"))).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_PUT = do_POST = answer

    def handle(self):
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class SimulatedNode:
    def __init__(self, context, pin, versions, free_bytes):
        self.id, self.pin, self.versions = "nod_" + secrets.token_hex(12), pin, versions
        self.free_bytes = free_bytes
        self.route = f"/v1/nodes/{self.id}"
        self.calls, self.changes = collections.Counter(), set()
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.socket = context.wrap_socket(
            self.server.socket, server_side=True, do_handshake_on_connect=False)
        self.server.node = self
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self.server.process_request(*self.server.get_request())

    def close(self):
        self.server.socket.shutdown(socket.SHUT_RDWR)
        self.server.socket.close()

    def _count(self, path, body):
        """Leaves out what the reconciler repeats, since that depends on how slow the answer was."""
        change = (path, body.get("generation"))
        if body.get("wait", True) or change not in self.changes:
            self.calls[path.split("/")[2]] += 1
        self.changes.add(change)

    def serve(self, path, body):
        self._count(path, body)
        if path.endswith("/export"):
            return {"name": "nbd-1", "tls_identity": path.split("/")[3], "tls_key": "6b"}
        if path not in ("/v1/node", "/v1/heartbeat"):
            return {"demand": {}} if "share" in body else {}
        pool = {"name": "default", "cache": "writethrough", "block_bytes": 512, "full": False,
                "total_bytes": 1 << 44, "free_bytes": self.free_bytes, "max_volume_bytes": 1 << 60,
                "reflinks": True, "health": "ok"}
        return {"id": self.id, "pin": self.pin, "version": "9.0", "epoch": None, "restores": 0,
                "oldest_protocol": self.versions[0], "protocol": self.versions[1], "generation": 0,
                "restored": False, "rdma": [], "pools": [pool],
                "nbd": [{"host": "127.0.0.1", "port": 10809, "tls": "optional"}]}


class SimulatedNodes(contextlib.ExitStack):
    """They all have one key."""

    def __init__(self, fleet):
        super().__init__()
        self.fleet, self.nodes = fleet, []
        key = fleet.folder / "simulated.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=x",
                        "-keyout", key, "-out", key], check=True, capture_output=True)
        public = subprocess.check_output(
            ["openssl", "pkey", "-in", key, "-pubout", "-outform", "DER"])
        self.pin = base64.b64encode(hashlib.sha256(public).digest()).decode()
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(key)

    def add(self, versions=(1, 1), free_bytes=1 << 43):
        node = SimulatedNode(self.context, self.pin, versions, free_bytes)
        self.callback(node.close)
        self.fleet.operator.create("/v1/nodes", id=node.id, pin=self.pin, name=f"s-{node.id[4:]}",
                                   address=f"127.0.0.1:{node.server.server_port}")
        self.nodes.append(node)
        return node

    def messages(self):
        """All calls but those that come with time."""
        return sum(count for node in self.nodes for kind, count in node.calls.copy().items()
                   if kind not in ("heartbeat", "node", "metering"))
