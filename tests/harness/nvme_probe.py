"""An NVMe host that a test steers capsule by capsule, with its own DH-HMAC-CHAP. Lab only."""

import base64
import collections
import hmac
import os
import struct
import zlib

from harness.probe import Tool

FLUSH, WRITE, READ, WRITE_ZEROES, DISCARD = 0, 1, 2, 8, 9
GET_LOG, IDENTIFY, ABORT, SET_FEATURE, GET_FEATURE, AWAIT_EVENT, KEEP_ALIVE = 2, 6, 8, 9, 10, 12, 24
FABRICS, SET_PROPERTY, CONNECT, GET_PROPERTY, AUTH_SEND, AUTH_RECEIVE = 0x7F, 0, 1, 4, 5, 6
DISCOVERY = "nqn.2014-08.org.nvmexpress.discovery"
NEEDS_AUTHENTICATION = 1 << 17
DHCHAP = 0xE9010100
HASHES = {1: "sha256", 2: "sha384", 3: "sha512"}

Answer = collections.namedtuple("Answer", "status result id data")


def in_capsule(size, offset=0):
    return struct.pack("<QI3xB", offset, size, 0x01)


def key_of(secret):
    prefix, transform, text, _ = secret.split(":")
    raw = base64.b64decode(text)
    assert (prefix, transform) == ("DHHC-1", "00")
    assert raw[32:] == struct.pack("<I", zlib.crc32(raw[:32]))
    return raw[:32]


class Queue(Tool):
    """`nvme` is that object of an attachment."""

    def __init__(self, nvme, number=0, entries=32, request=None):
        self.nvme, self.number, self.entries, self.last_id = nvme, number, entries, 0
        request = request or struct.pack("<HHHH", 0, number, entries, entries - 1)
        path = nvme["paths"][0]
        super().__init__("nvme-probe", f"[{path['address']}]:{path['port']}"
                         if ":" in path["address"] else f"{path['address']}:{path['port']}",
                         request.ljust(32, b"\0").hex())

    def keyed(self, size, kind=0x40, key=None):
        key = self.greeting["key"] if key is None else key
        return struct.pack("<Q3sIB", self.greeting["address"], size.to_bytes(3, "little"),
                           key, kind)

    def start(self, opcode, nsid=0, words=(), size=0, data=b"", sgl=None, flags=0x40, capsule=b""):
        """`words` are those from the tenth on. `data` goes by the buffer."""
        if data:
            self.ask("put", data)
        sgl = sgl or (in_capsule(len(capsule)) if capsule else self.keyed(size or len(data)))
        self.last_id += 1
        self.ask("send", struct.pack("<BBHI16x16s6I", opcode, flags, self.last_id, nsid, sgl,
                                     *[*words, *[0] * 6][:6]) + capsule)

    def finish(self, size=0):
        """The status is without its bit for "do not retry". None if the queue has closed."""
        answer = self.ask("wait")
        if answer is None:
            return None
        result, _, number, command_id, status = struct.unpack("<QHHHH", bytes.fromhex(answer))
        assert number == self.number
        return Answer(status >> 1 & 0x7FF, result, command_id,
                      bytes.fromhex(self.ask("get", size)) if size else b"")

    def call(self, *command, **options):
        self.start(*command, **options)
        answer = self.finish(options.get("size", 0))
        assert not answer or answer.id == self.last_id
        return answer

    def status(self, *command, **options):
        return self.call(*command, **options).status

    def connect(self, controller=0xFFFF, words=None, keep_alive_ms=600000, **names):
        names = self.nvme | names
        data = struct.pack("<16sH238x256s256s256x", b"id", controller,
                           names["subsystem_nqn"].encode(), names["host_nqn"].encode())
        words = words or [self.number << 16, self.entries - 1, keep_alive_ms]
        return self.call(FABRICS, CONNECT, words, data=data)

    def tell_authenticator(self, message):
        return self.status(FABRICS, AUTH_SEND, [DHCHAP, len(message)], data=message)

    def hear_authenticator(self):
        return self.call(FABRICS, AUTH_RECEIVE, [DHCHAP, 256], size=256).data

    def negotiate(self, hashes=b"\1", groups=b"\0", secure_channel=0):
        self.tell_authenticator(struct.pack("<BBxxHBBBxBB30s30s", 0, 0, 7, secure_channel, 1, 1,
                                            len(hashes), len(groups), hashes, groups))
        return self.hear_authenticator()

    def authenticate(self, hashes=b"\1", is_mutual=True, **secrets):
        """Returns 0, the target's explanation of a failure, or the status of the last command."""
        names = self.nvme | secrets
        host, subsystem = names["host_nqn"].encode(), names["subsystem_nqn"].encode()
        challenge = self.negotiate(hashes)
        length, hash_name, own = challenge[6], HASHES[challenge[8]], os.urandom(challenge[6])

        def proof(secret, value, sequence, parties):
            return hmac.digest(key_of(names[secret]), value + sequence + b"\7\0\0" + parties,
                               hash_name)

        response = proof("host_secret", challenge[16:16 + length], challenge[12:16],
                         b"HostHost" + host + b"\0" + subsystem)
        self.tell_authenticator(
            struct.pack("<BBxxHBxBxH4s", 1, 2, 7, length, is_mutual, 0, b"seq2") + response + own)
        verdict = self.hear_authenticator()
        if verdict[1] == 0xF1:
            return verdict[7]
        if not is_mutual:
            return 0
        assert verdict[16:16 + length] == proof("controller_secret", own, b"seq2",
                                                b"Controller" + subsystem + b"\0" + host)
        return self.tell_authenticator(struct.pack("<BBxxH10x", 1, 4, 7))

    def join(self, controller=0xFFFF, **options):
        answer = self.connect(controller, **options)
        assert answer.status == 0
        assert not answer.result & NEEDS_AUTHENTICATION or self.authenticate() == 0
        self.controller = answer.result & 0xFFFF
        return self

    def enable(self):
        assert self.status(FABRICS, SET_PROPERTY, [0, 0x14, 0x460001]) == 0
        return self

    def ask_for_queues(self, count):
        return (self.call(SET_FEATURE, 0, [7, (count - 1) * 0x10001]).result & 0xFFFF) + 1

    def depth(self):
        return (self.call(FABRICS, GET_PROPERTY, [1, 0]).result & 0xFFFF) + 1


def open_controller(stack, nvme, entries=16):
    """Returns an admin queue and an IO queue, which last as long as the ExitStack."""
    admin = stack.enter_context(Queue(nvme)).join().enable()
    admin.ask_for_queues(1)
    return admin, stack.enter_context(Queue(nvme, 1, entries)).join(admin.controller)
