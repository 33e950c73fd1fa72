"""A host that gives up a controller repeats its writes on another. The originals can wait in the
network for any length of time, and must not land when they arrive."""

import pytest

from harness.nvme_commands import (
    AWAIT_EVENT, DISCARD, KEEP_ALIVE, NOT_READY, PATH_ERROR, WRITE, WRITE_ZEROES, blocks,
    discarding)
from harness.nvme_tcp import Controller
from harness.service import MIB
from harness.sockets import is_readable

SIZE = 4096
OLD, NEW, NEWEST = b"o" * SIZE, b"n" * SIZE, b"N" * SIZE
QUESTION, UNCONFIRMED = 0xFF04, "that may be stale"


@pytest.fixture
def service(start):
    return start(["", ""], ["--connect-rate", 1000])


def old_write(queue):
    return queue.prepare(WRITE, 1, blocks(0, SIZE), data=OLD)


def data_of_an_old_write(queue):
    queue.start(WRITE, 1, blocks(0, SIZE), data=OLD, by_r2t=True)
    return queue.data_for(queue.await_r2t())


def last_byte_of_an_old_write(queue):
    pdu = old_write(queue)
    queue.send(pdu[:-1]).await_reading()
    return pdu[-1:]


# Each returns what the network holds back.
DELAYED = {
    "write": old_write,
    "wider": lambda queue: queue.prepare(WRITE, 1, blocks(0, 4 * SIZE), data=OLD * 4),
    "narrower": lambda queue: queue.prepare(WRITE, 1, blocks(512, 512), data=OLD[:512]),
    "zeroing": lambda queue: queue.prepare(WRITE_ZEROES, 1, blocks(0, SIZE)),
    "discard": lambda queue: queue.prepare(DISCARD, 1, **discarding(0, MIB)),
    "data": data_of_an_old_write,
    "last-byte": last_byte_of_an_old_write,
}


def await_question(host):
    assert host.admin.finish()[:2] == (0, QUESTION)


class Failover:
    """A host with two paths to a volume of its own, which is about to give up the first."""

    def __init__(self, service, connect, name, **options):
        self.attachment = service.volume(name, MIB).attach(dedicated=True)
        self.name, self.nvme = name, self.attachment.nvme
        self.first, self.second = connect(self.nvme, **options), connect(self.nvme, path=1)

    def hold_a_write(self):
        self.second.io.write(NEW)
        self.first.io.send(old_write(self.first.io))
        await_question(self.first)
        return self

    def stored(self):
        return self.attachment.volume.stored(SIZE)


@pytest.mark.invariant(4)
def test_what_arrives_after_a_failover_does_not_land(service, connect):
    """All in one test, since they share the wait."""
    hosts = []

    def fail_over(name, delay=old_write, **options):
        hosts.append(Failover(service, connect, name, **options))
        late = delay(hosts[-1].first.io)
        hosts[-1].second.io.write(NEW)
        return hosts[-1], late

    for name, delay in DELAYED.items():
        host, late = fail_over(name, delay)
        host.first.io.send(late)

    host, late = fail_over("tls", psk=True)
    host.first.io.send(late)

    host, late = fail_over("second-replaced")
    host.second = connect(host.nvme, path=1)
    host.first.io.send(late)

    host, late = fail_over("third")
    third = connect(host.nvme, source="127.0.0.9")
    third.io.write(NEW)
    host.first.io.send(late)

    host, late = fail_over("second-gone")
    host.second.admin.close()
    host.second.io.await_hang_up()
    host.first.io.send(late)

    # Whatever else was delayed with the write shows nothing about the host today.
    host, late = fail_over("late-keep-alive")
    host.first.io.send(late)
    await_question(host.first)
    assert host.first.admin.status(KEEP_ALIVE) == 0
    for is_write_first in (False, True):
        host, late = fail_over(f"late-request-{is_write_first:d}", awaits_events=False)
        if is_write_first:
            host.first.io.send(late).await_reading()
        host.first.admin.start(AWAIT_EVENT)
        if not is_write_first:
            host.first.admin.await_reading()
            host.first.io.send(late)
        await_question(host.first)

    for host in hosts:
        assert host.first.io.finish().status == PATH_ERROR, host.name
        assert host.first.io.call(WRITE, 1, blocks(0, SIZE), data=OLD).status == PATH_ERROR
    service.await_log(UNCONFIRMED, len(hosts))

    only_slow = hosts[0].first
    await_question(only_slow)
    only_slow.admin.start(AWAIT_EVENT)
    assert only_slow.admin.status(KEEP_ALIVE) == 0
    only_slow.io.start(WRITE, 1, blocks(0, 512), data=NEW[:512])
    await_question(only_slow)
    only_slow.admin.start(AWAIT_EVENT)
    assert only_slow.io.finish().status == 0

    for host in hosts:
        with Controller(host.nvme) as returned:
            assert returned.io.read(2 * SIZE) == NEW + bytes(SIZE), host.name


@pytest.mark.invariant(4)
def test_what_arrives_for_a_replaced_controller_does_not_land(service, connect):
    for name, delay in DELAYED.items():
        nvme = service.volume(name, MIB).attach(dedicated=True).nvme
        old = connect(nvme).io
        late, new = delay(old), connect(nvme).io
        new.write(NEW)
        assert old.send(late).finish() is None, name
        assert new.read(SIZE) == NEW, name


def test_a_held_write_runs_once_its_host_asks_for_the_next_event(service, connect):
    host = Failover(service, connect, "disk")
    for _ in range(3):
        host.hold_a_write()
        assert host.first.io.read(SIZE, MIB - SIZE) == bytes(SIZE) and host.stored() == NEW
        host.first.admin.start(AWAIT_EVENT)
        assert host.first.io.finish().status == 0 and host.stored() == OLD
        # The blocks are now the first controller's, until the second's host has answered too.
        host.first.io.write(OLD)
        host.second.io.start(WRITE, 1, blocks(0, SIZE), data=NEW)
        await_question(host.second)
        host.second.admin.start(AWAIT_EVENT)
        assert host.second.io.finish().status == 0 and host.stored() == NEW


def test_an_answer_to_an_earlier_question_does_not_release_a_later_write(service, connect):
    """The host answers, and gives the controller up before that answer has arrived."""
    host, elsewhere = Failover(service, connect, "disk").hold_a_write(), MIB // 2
    late = host.first.io.prepare(WRITE, 1, blocks(elsewhere, SIZE), data=OLD)
    host.second.io.write(NEW, elsewhere)
    host.first.io.send(late).await_reading()
    host.first.admin.start(AWAIT_EVENT)
    await_question(host.first)
    assert host.second.io.read(SIZE, elsewhere) == NEW


def test_a_newer_write_does_not_get_ahead_of_a_held_one(service, connect):
    host = Failover(service, connect, "disk").hold_a_write()
    host.second.io.start(WRITE, 1, blocks(0, SIZE), data=NEWEST)
    await_question(host.second)
    host.second.admin.start(AWAIT_EVENT)
    assert host.second.admin.status(KEEP_ALIVE) == 0
    assert host.second.io.read(SIZE) == NEW
    host.first.admin.start(AWAIT_EVENT)
    assert host.first.io.finish().status == host.second.io.finish().status == 0
    assert host.stored() == NEWEST


def test_a_write_on_the_same_controller_does_not_get_ahead_of_a_held_one(service, connect):
    """Only the first block of the held write is another controller's."""
    host = Failover(service, connect, "disk")
    host.second.io.write(NEW)
    host.first.io.start(WRITE, 1, blocks(0, 2 * SIZE), data=OLD * 2)
    await_question(host.first)
    host.first.io.start(WRITE, 1, blocks(SIZE, SIZE), data=NEWEST)
    assert host.first.io.read(SIZE, SIZE) == bytes(SIZE)
    host.first.admin.start(AWAIT_EVENT)
    assert host.first.io.finish().status == 0
    await_question(host.first)
    host.first.admin.start(AWAIT_EVENT)
    assert host.first.io.finish().status == 0
    assert host.first.io.read(2 * SIZE) == OLD + NEWEST


def test_a_held_write_does_not_hold_up_those_to_other_blocks(service, connect):
    host = Failover(service, connect, "disk")
    host.first.io.write(OLD, SIZE)
    host.hold_a_write()
    host.second.io.start(WRITE, 1, blocks(SIZE, SIZE), data=NEWEST)
    await_question(host.second)
    host.second.admin.start(AWAIT_EVENT)
    assert host.second.io.finish().status == 0
    assert host.attachment.volume.stored(2 * SIZE) == NEW + NEWEST
    host.first.admin.start(AWAIT_EVENT)
    assert host.first.io.finish().status == 0


def test_a_newer_write_goes_on_when_a_held_one_loses_its_controller(service, connect):
    host = Failover(service, connect, "disk").hold_a_write()
    host.second.io.start(WRITE, 1, blocks(512, 512), data=NEWEST[:512])
    await_question(host.second)
    host.second.admin.start(AWAIT_EVENT)
    host.first.close()
    assert host.second.io.finish().status == 0
    assert host.stored() == NEW[:512] + NEWEST[:512] + NEW[1024:]


def test_a_host_that_keeps_to_one_controller_is_never_asked(service, connect):
    host = Failover(service, connect, "disk")
    for data in (OLD, NEW, NEWEST):
        host.first.io.write(data)
        assert host.second.io.read(SIZE) == data
    assert not any(is_readable(each.admin.socket) for each in (host.first, host.second))


@pytest.mark.invariant(5)
def test_a_detach_drops_a_held_write(service, connect):
    host = Failover(service, connect, "disk").hold_a_write()
    host.attachment.detach()
    host.first.admin.start(AWAIT_EVENT)
    answer = host.first.io.finish()
    assert answer is None or answer.status == NOT_READY
    assert host.stored() == NEW and UNCONFIRMED not in service.blockd.log()


def test_a_stop_drops_a_held_write(service, connect):
    host = Failover(service, connect, "disk").hold_a_write()
    service.blockd.stop()
    answer = host.first.io.finish()
    assert answer is None or answer.status
    assert host.stored() == NEW
