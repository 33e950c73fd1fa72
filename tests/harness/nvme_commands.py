"""The commands of an NVMe host that a test steers, with its own DH-HMAC-CHAP. nvme_probe.py carries
them over RDMA, and nvme_tcp.py over TCP."""

import base64
import collections
import hmac
import os
import struct
import zlib

FLUSH, WRITE, READ, WRITE_ZEROES, DISCARD = 0, 1, 2, 8, 9
GET_LOG, IDENTIFY, ABORT, SET_FEATURE, GET_FEATURE, AWAIT_EVENT, KEEP_ALIVE = 2, 6, 8, 9, 10, 12, 24
FABRICS, SET_PROPERTY, CONNECT, GET_PROPERTY, AUTH_SEND, AUTH_RECEIVE = 0x7F, 0, 1, 4, 5, 6
DISCOVERY = "nqn.2014-08.org.nvmexpress.discovery"
NEEDS_AUTHENTICATION = 1 << 17
DHCHAP = 0xE9010100
HASHES = {1: "sha256", 2: "sha384", 3: "sha512"}
BLOCK = 512

INVALID_OPCODE, INVALID_FIELD, INVALID_NAMESPACE, OUT_OF_SEQUENCE = 0x01, 0x02, 0x0B, 0x0C
SGL_LENGTH, SGL_TYPE, SGL_OFFSET, KEEP_ALIVE_INVALID = 0x0F, 0x11, 0x16, 0x1A
WRITE_PROTECTED, TRANSIENT_TRANSPORT_ERROR, OUT_OF_RANGE, NOT_READY = 0x20, 0x22, 0x80, 0x82
EVENT_LIMIT, INVALID_LOG, NOT_SAVEABLE, NOT_CHANGEABLE = 0x105, 0x109, 0x10D, 0x10E
FORMAT, BUSY, INVALID_PARAMETER, INVALID_HOST, AUTHENTICATE = 0x180, 0x181, 0x182, 0x184, 0x191
PATH_ERROR = 0x300

Answer = collections.namedtuple("Answer", "status result id data")


def in_capsule(size, offset=0):
    return struct.pack("<QI3xB", offset, size, 0x01)


def blocks(offset, size):
    """The words of a read, a write or a zeroing."""
    return [offset // BLOCK, 0, size // BLOCK - 1]


def discarding(offset, size):
    """The arguments of a discard."""
    return {"words": [0, 4], "data": struct.pack("<IIQ", 0, size // BLOCK, offset // BLOCK)}


def key_of(secret, prefix="DHHC-1:00:"):
    assert secret.startswith(prefix) and secret.endswith(":")
    raw = base64.b64decode(secret[len(prefix):-1])
    assert raw[32:] == struct.pack("<I", zlib.crc32(raw[:32]))
    return raw[:32]


class Commands:
    """One queue. `nvme` is that object of an attachment. A transport adds two methods:

    start(opcode, nsid, words, size, data, sgl, flags, capsule) sends a command. `words` are those
    from the tenth on, `size` is how much it reads, and `capsule` is data that must go with it.

    finish(size) returns the next Answer, or None if the queue has closed."""

    attributes = 0  # of its Connect

    def __init__(self, nvme, number, entries):
        self.nvme, self.number, self.entries, self.last_id = nvme, number, entries, 0

    def pack_command(self, opcode, nsid, words, sgl, flags):
        self.last_id = self.last_id % 0xFFFE + 1
        return struct.pack("<BBHI16x16s6I", opcode, flags, self.last_id, nsid, sgl,
                           *[*words, *[0] * 6][:6])

    def unpack_completion(self, completion):
        """The status is without its bit for "do not retry"."""
        result, self.head, number, command_id, status = struct.unpack("<QHHHH", completion)
        # Over TCP, a queue has no number until a Connect has succeeded.
        assert number == self.number or (status >> 1 and not number)
        return Answer(status >> 1 & 0x7FF, result, command_id, b"")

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
        words = words or [self.number << 16, self.attributes << 16 | self.entries - 1,
                          keep_alive_ms]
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

    def write(self, data, offset=0, nsid=1, **options):
        assert self.status(WRITE, nsid, blocks(offset, len(data)), data=data, **options) == 0

    def read(self, size, offset=0, nsid=1):
        answer = self.call(READ, nsid, blocks(offset, size), size=size)
        assert answer.status == 0
        return answer.data
