"""Who reaches which volume: tenants, modes, fencing, hosts without a secret, and discovery."""

import struct

import pytest

from harness.nvme_commands import (
    DISCARD, DISCOVERY, GET_LOG, IDENTIFY, INVALID_FIELD, INVALID_HOST, INVALID_PARAMETER,
    NEEDS_AUTHENTICATION, NOT_READY, READ, WRITE, WRITE_PROTECTED, WRITE_ZEROES, blocks, discarding)
from harness.nvme_tcp import Queue
from harness.service import MIB
from nvme.tenants import OWN_NQN, admit_by_address

DATA, LATE = b"d" * 4096, b"l" * 4096
TCP, TLS_REQUIRED, TLS_1_3 = 3, 1, 2


@pytest.mark.invariant(1)
def test_two_tenants_on_one_host_see_nothing_of_each_other(service, attachment, connect):
    theirs = [service.volume(name, MIB, tenant="other").attach().nvme for name in "ab"][0]
    other, own = connect(theirs), connect(attachment.nvme)
    for nsid in (1, 2):
        other.io.write(DATA * 32, nsid=nsid)
    assert own.io.read(131072) == bytes(131072)
    assert own.io.status(READ, 2, blocks(0, 4096), size=4096) == INVALID_FIELD
    assert own.admin.call(IDENTIFY, 0, [2], size=4096).data == b"\1".ljust(4096, b"\0")
    with Queue(attachment.nvme) as queue:
        assert queue.connect(subsystem_nqn=theirs["subsystem_nqn"]).status == INVALID_HOST
    with Queue(theirs) as queue:
        assert queue.connect().status == 0
        assert queue.authenticate(host_secret=attachment.nvme["host_secret"]) == 1
    service.await_log("refused an NVMe queue from 127.0.0.1", 2)
    assert other.io.read(4096) == DATA


def test_a_reader_cannot_write(service, connect):
    volume = service.volume(size=MIB)
    queue = connect(volume.attach(mode="ro").nvme).io
    for opcode, options in ((WRITE, {"words": blocks(0, 4096), "data": DATA}),
                            (WRITE, {"words": blocks(0, 4096), "data": DATA, "by_r2t": True}),
                            (WRITE_ZEROES, {"words": blocks(0, 4096)}),
                            (DISCARD, discarding(0, 4096))):
        assert queue.status(opcode, 1, **options) == WRITE_PROTECTED
    assert queue.read(4096) == bytes(4096) and volume.allocated() == 0


@pytest.mark.invariant(5)
def test_a_detach_fences_writes_whose_data_is_under_way(service, attachment, connect):
    service.volume("sibling", MIB).attach()
    queue = connect(attachment.nvme).io
    queue.start(WRITE, 1, blocks(0, 4096), data=LATE, by_r2t=True)
    late = queue.data_for(queue.await_r2t()) + queue.prepare(WRITE, 1, blocks(0, 4096), data=LATE)
    queue.send(late[:100]).await_reading()
    attachment.detach()
    heir = connect(attachment.volume.attach("h2").nvme).io
    heir.write(DATA)
    queue.send(late[100:])
    assert queue.finish().status == queue.finish().status == NOT_READY
    assert heir.read(4096) == DATA
    queue.write(DATA, nsid=2)


def test_a_detach_does_not_wait_for_a_host_that_never_reads(attachment, connect):
    host = connect(attachment.nvme, 128)
    host.io.send(b"".join(host.io.prepare(READ, 1, blocks(0, 131072), size=131072)
                          for _ in range(127)))
    assert host.io.finish().status == 0
    attachment.detach()
    assert "closed an NVMe connection" not in attachment.volume.node.log()
    with Queue(attachment.nvme) as queue:
        assert queue.connect().status == INVALID_PARAMETER


def test_a_host_without_a_secret_needs_its_name_its_address_and_the_subsystems_name(service,
                                                                                    connect):
    admit_by_address(service, host_nqn=OWN_NQN)
    nvme = service.volume().attach().nvme
    assert "host_secret" not in nvme and nvme["host_nqn"] == OWN_NQN
    for status, source, names in (
            (INVALID_HOST, "127.0.0.9", {}), (INVALID_HOST, None, {"host_nqn": f"{OWN_NQN}x"}),
            (INVALID_PARAMETER, None, {"subsystem_nqn": nvme["subsystem_nqn"][:-1]})):
        with Queue(nvme, source=source) as queue:
            assert queue.connect(**names).status == status
    with Queue(nvme) as queue:
        answer = queue.connect()
        assert answer.status == 0 and not answer.result & NEEDS_AUTHENTICATION
    connect(nvme).io.write(DATA)


def discover(nvme):
    """Returns the name, address, port and need for TLS of each entry."""
    with Queue(nvme) as queue:
        assert queue.connect(subsystem_nqn=DISCOVERY).status == 0
        log = queue.enable().call(GET_LOG, 0, [0x7FF << 16 | 0x70], size=8192).data
    found = []
    for number in range(1, struct.unpack_from("<8xQ", log)[0] + 1):
        kind, needs, port, name, address, security = struct.unpack_from(
            "<BxxB28x32s192x256s256sB", log, 1024 * number)
        assert kind == TCP and (security == TLS_1_3 or needs & 3 != TLS_REQUIRED)
        found.append((name.rstrip(b"\0").decode(), address.decode().strip(), int(port),
                      needs & 3 == TLS_REQUIRED))
    return sorted(found)


def test_discovery_shows_a_host_only_its_own_subsystems(start):
    service = start(["", ",tls=required"])
    own = [service.volume(f"disk{n}", MIB).attach(dedicated=True).nvme for n in range(3)]
    elsewhere = service.volume("elsewhere").attach("h2").nvme
    others = service.volume(tenant="other").attach().nvme
    admit_by_address(service, "h3", host_nqn=OWN_NQN)
    by_own_name = service.volume("by-own-name").attach("h3").nvme
    for group in (own, [elsewhere], [others]):
        assert discover(group[0]) == sorted(
            (each["subsystem_nqn"], path["address"], path["port"], path["tls"] == "required")
            for each in group for path in each["paths"])
    assert discover(by_own_name) == []
