"""Valid inputs for each target to start from. The first byte chooses the parser."""

import json
import struct

import harness.csi
from api.contract import OPERATIONS
from harness import probe, raw_nbd
from harness.nvme_commands import in_capsule
from harness.nvme_tcp import COMMAND, HOST_DATA, LAST, by_transport, ic_request, pack_pdu

ZEROS = "0" * 24
QOS = {"weight": 2, "iops": {"limit": 100, "burst": 200, "burst_seconds": 5, "reservation": 10},
       "read_bytes_per_second": {"limit_per_gib": 1000}}
QUOTA = {"capacity_bytes": 1 << 30, "volumes": 3, "pinned_bytes": None}


def lines(choice, *words):
    return bytes([choice]) + "\n".join(words).encode()


def rtrs():
    def chunk(start, message, header):
        return struct.pack("<BHH", 1, start, start + len(message)) + message + header

    def read(size, message):
        return chunk(size, message, struct.pack("<HHHHQII", 3, len(message), 1, 1, 0, 0, size))

    yield chunk(512, probe.io_message(1, probe.WRITE, 0, 512), struct.pack("<HH", 2, 32))
    yield chunk(0, probe.io_message(1, probe.DISCARD, 8, 4096), struct.pack("<HH", 2, 32))
    yield read(512, probe.io_message(1, probe.READ, 0, 512))
    yield read(56, probe.open_message("att"))
    yield read(36, bytes(36))
    yield b"\2" + probe.connect_request()
    yield b"\2" + struct.pack("<H270s", 0, b"name")
    yield b"\3" + struct.pack("<HHHHIII20xHH4xQII", 0x1BBD, 0x200, 0, 2, 4096, 4096, 0,
                              1, 1, 0, 0, 16384)


def nvme():
    def command(opcode, nsid, *words, size=0, data=b""):
        sgl = struct.pack("<QI3xB", 0, size or len(data), 0x01 if data else 0x40)
        return struct.pack("<BBHI16x16s6IHH", opcode, 0x40, 0, nsid, sgl, *[*words, *[0] * 6][:6],
                           len(data), len(data)) + data

    def queue(choice, number, subsystem=b"subsystem"):
        names = struct.pack("<16xH238x256s256s256x", 0xFFFF, subsystem, b"host")
        return (struct.pack("<BHHHH24x", choice, 0, number, 16, 15)
                + command(0x7F, 1, number << 16, 15, data=names))

    def tell(message):
        return (command(0x7F, 5, 0xE9010100, len(message), data=message)
                + command(0x7F, 6, 0xE9010100, 128, size=128))

    enable = command(0x7F, 0, 0, 0x14, 1) + command(0x7F, 4, 1, 0)
    yield (queue(0, 0) + tell(struct.pack("<7xBBxBBB59x", 1, 1, 1, 1, 1))
           + tell(struct.pack("<BB4xBxB71x", 1, 2, 32, 1)))
    yield (queue(0, 0, b"nqn.2014-08.org.nvmexpress.discovery") + enable
           + command(2, 0, 1023 << 16 | 0x70, 0, 2048, size=4096))
    admin = queue(1, 0) + enable
    yield admin + b"".join(command(6, 1, kind, size=4096) for kind in (0, 1, 2, 3, 6))
    yield admin + b"".join(command(2, 1, 127 << 16 | n, size=512) for n in range(1, 6))
    yield (admin + command(9, 0, 7, 0x10001) + command(9, 0, 11, 256) + command(12, 0)
           + command(10, 0, 0x81, 1, size=16) + command(0x7F, 0, 0, 0x14, 0x4001))
    yield (queue(1, 1) + command(1, 1, 0, 0, 0, data=bytes(512)) + command(2, 1, 8, 0, 7, size=4096)
           + command(8, 1, 0, 0, 7) + command(0, 1)
           + command(9, 1, 0, 4, data=struct.pack("<IIQ", 0, 8, 0)))


def nvme_tcp():
    def stream(digests, queue, entries):
        def command(opcode, nsid, *words, size=0, data=b""):
            sgl = in_capsule(len(data)) if data else by_transport(size)
            return pack_pdu(COMMAND, struct.pack("<BBHI16x16s6I", opcode, 0x40, 7, nsid, sgl,
                                                 *[*words, *[0] * 6][:6]), data, digests)

        def host_data(offset, size):
            return pack_pdu(HOST_DATA, struct.pack("<HHII4x", 7, 1, offset, size), bytes(size),
                            digests, LAST)

        return (ic_request(digests) + command(0x7F, 1, queue << 16, entries - 1, data=bytes(1024))
                + command(1, 1, size=20480) + host_data(0, 512) + host_data(512, 19968)
                + command(1, 1, data=bytes(512)) + command(2, 2, size=512)
                + 5 * command(2, 1, size=32768))

    for choice, digests, queue, entries in ((0xF0, 0, 1, 4), (0x71, 3, 1, 64), (0xC0, 1, 0, 32),
                                            (0xF1, 2, 2, 4)):
        yield bytes([choice]) + stream(digests, queue, entries)
    yield lines(2, "NVMe1R01 nqn.host nqn.subsystem digest=")


def nbd():
    def option(number, data=b""):
        return struct.pack("<BH", number, len(data)) + data

    name = struct.pack(">I4s", 4, b"disk")
    yield b"\0\3" + option(1, b"disk")
    yield (b"\2\3" + option(5) + option(8) + option(3)
           + option(10, name + struct.pack(">II15s", 1, 15, b"base:allocation"))
           + option(6, name + b"\0\1\0\3") + option(7, name + b"\0\0"))
    for choice in (0x31, 0xF7):
        yield bytes([choice]) + raw_nbd.request(raw_nbd.WRITE, 0, 512) + bytes(512) + b"".join(
            raw_nbd.request(command, 4096, 4096) for command in (0, 3, 4, 6, 7, 2))
    yield b"\xf1" + raw_nbd.request(raw_nbd.WRITE, 0, 32768) + bytes(32768)


def api():
    bodies = [{"name": "y", "labels": {"a": "b", "c": None}, "qos": QOS, "quota": QUOTA},
              {"name": "y", "size_bytes": 8192, "source": {"snapshot": "x"}, "qos_policy": "x"},
              {"host": "x", "protocol": "nbd", "mode": "ro", "dedicated": True},
              {"role": "reader", "expires_in_seconds": 60}, {"replaces": 1, "force": True},
              {"capacity": {"iops": 100}, "overcommit_ratio": 1.5}, {"snapshot": "x"}]
    yield lines(0, "--state-dir", "d", "--node", "n", "--listen", "[::1]:80", "--keep-audit=7d")
    yield lines(1, "Bearer berth_" + "0" * 64, "/v1/tenants")
    for query in ("audit?since=2030-01-31T12:00:00.5%2B02:00&outcome=done",
                  "tenants/x/volumes?label=a=b,c&state=available&page_size=5&page_token=61"):
        yield lines(2, "GET", f"/v1/{query}")
    yield lines(2, "GET", "/v1/hosts/x", 'W/"a", "b", *')
    for method, pattern in OPERATIONS:
        target = "/".join("x" if "{" in part else part for part in pattern.split("/"))
        for body in bodies if method in ("POST", "PATCH") else [{}]:
            yield lines(2, method, target, "", json.dumps(body))


def node():
    envelope = {"epoch": f"epo_{ZEROS}", "generation": 2, "horizon": 1, "about": {"name": "x"}}
    yield lines(0, "--state-dir", "d", "--control", "c",
                "--pool", "a=b,cache=writeback,io=buffered", "--pool", "c=rbd:d,user=e,conf=f",
                "--rdma", "gid:[fe80::1]:9,keys=per-io", "--nbd", "unix:s,tls=required",
                "--max-io-size", "8KiB")
    for target, fields in {
        "volumes/vol": {"pool": "x", "size_bytes": 4096, "qos": QOS, "policy": f"qos_{ZEROS}"},
        "snapshots/snp": {"pool": "x", "size_bytes": 4096, "source": f"vol_{ZEROS}", "revision": 1},
        "sessions/ses": {"tenant": f"ten_{ZEROS}"},
        "attachments/att": {"session": f"ses_{ZEROS}", "volume": f"vol_{ZEROS}", "device_id": 1,
                            "mode": "rw"},
        "moves/mov": {"pool": "x", "size_bytes": 4096, "block_bytes": 512, "term": 2},
        "tenants/ten": {"quota": QUOTA, "qos": QOS, "share": {"quota": QUOTA, "qos": {"iops": 9}}},
        "policies/qos": {"qos": QOS},
        "pools/pol": {"name": "x", "capacity": {"iops": 10}},
    }.items():
        for body in (fields, {"deleted": True}, {"deleted": True, "moved": True}):
            yield lines(1, "PUT", f"/v1/{target}_{ZEROS}", "", json.dumps(envelope | body))
    for target in ("node", "activity?size=5&after=a", "objects?after=a", "pools/x/files", "backup",
                   f"tenants/ten_{ZEROS}/usage", f"attachments/att_{ZEROS}/export"):
        yield lines(1, "GET", f"/v1/{target}")
    yield lines(1, "POST", f"/v1/sessions/ses_{ZEROS}/credential", "", '{"replaces": 1}')
    yield lines(1, "POST", "/v1/heartbeat")
    yield lines(1, "PUT", f"/v1/parcels/mov_{ZEROS}", "", "x" * 32)
    yield lines(1, "POST", "/v1/metering", "", json.dumps({"tenants": [f"ten_{ZEROS}"]}))
    yield lines(1, "POST", "/v1/restores", "", json.dumps({"epoch": f"epo_{ZEROS}", "restores": 1}))


def cli():
    yield lines(0, "volume", "set", "--qos", "iops.limit=5,bytes_per_second.limit=5MiB,weight=none",
                "--label=a=b", "--label", "c-", "--rates", "iops=1", "--policy", "none", "--", "x")
    yield b"\1QFI\xfb"
    yield lines(2, "é\u202e\x1b[0m漢")
    yield lines(3, json.dumps([{"a": [{"b": 1}], "b": 5, "c": QOS, "d": {"a": "b"}, "e": 1.5,
                                "f": 3}]))


def text():
    for choice, samples in enumerate([
        ["10GiB", "90d", "18446744073709551615"],
        ["gid:[fe80::2]:1234", "ip:192.0.2.1:4", "unix:/a", "[::1]:80"],
        [f"berth-1-ses_{ZEROS}-1-{'0' * 32}", f"nbd-1-att_{ZEROS}-{'0' * 32}", "berth_" + "0" * 64],
        [json.dumps(QOS), '{"iops": 5}'],
        ["\ufeff[a]\r\nkey = 'value' # note\n; other\n"],
        ["Berth pool, format 1\n"],
        ["--api\nunix:a\n--token-file=t\n--queue-limit\n5m"],
    ]):
        yield from (lines(choice, sample) for sample in samples)


def csi():
    handle, use = f"ten_{ZEROS}/vol_{ZEROS}", harness.csi.filesystem("xfs", flags=["noatime"])
    volume = {"volume_id": handle, "secrets": {"tenant": "t", "token": "berth_" + "0" * 64}}
    settings = {"qos": "iops.limit=5,bytes_per_second.limit=1M", "qos_policy": "none"}
    size = {"capacity_range": {"required_bytes": 5, "limit_bytes": 1 << 30}}
    for choice, (method, fields) in enumerate({
        "CreateVolume": {"name": "a b", "volume_capabilities": [use], "parameters": settings,
                         "volume_content_source": {"volume": {"id": handle}}, **size},
        "ControllerPublishVolume": {"node_id": "h", "volume_capability": use, **volume,
                                    "volume_context": {"protocol": "nbd"}},
        "ControllerUnpublishVolume": {"node_id": "h", **volume},
        "ControllerModifyVolume": {"mutable_parameters": settings, **volume},
        "ControllerExpandVolume": volume | size,
        "ValidateVolumeCapabilities": {"volume_capabilities": [use], **volume},
        "GetCapacity": {"parameters": {"thick": "true"}},
        "CreateSnapshot": {"name": "s", "source_volume_id": handle},
        "ListSnapshots": {"source_volume_id": handle, "starting_token": "00"},
        "DeleteVolume": volume,
    }.items()):
        yield bytes([choice]) + harness.csi.make_request(method, fields).SerializeToString()
    yield lines(10, '/a/../b,ro,context="x,y"')
    yield lines(11, "--endpoint\nunix:///a\n--api=unix:a\n--token-file=t\n--node\nn")


def disk():
    def patch(block, offset, data, flags=3):
        return struct.pack("<BHBB", block, offset, flags, len(data)) + data

    for mode in range(4):
        yield bytes([mode])
        for block in range(0, 40, 3):
            yield bytes([mode]) + patch(block, 48 + 8 * mode, b"\x01\x00\x00\x00")
            yield bytes([mode]) + patch(block, 64, b"\xff", flags=mode)
