"""What every kind of pool has to do alike. tests/pools has what only files do."""

import random

import pytest

from api import contract
from harness.contents import await_available, clone, counting, opened, read, snapshot, write
from harness.export import extents
from harness.model import SEED, SIZE, exercise
from harness.service import MIB, Service
from harness.threads import at_once

DATA = random.Random(1).randbytes(6 * MIB)
FROM_SNAPSHOT = {"snapshot": "snap"}


@pytest.fixture(params=["files", "rbd"])
def service(request, folder):
    pool = request.getfixturevalue("ceph_pool") if request.param == "rbd" else None
    with Service(folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock", "--workers", "2"],
                 observer=contract.check) as started:
        assert started.operator.get("/v1/pools/default")["type"] == request.param
        started.await_pool()
        yield started


def roll_back(volume):
    volume.client.expect(200, "POST", f"{volume.route}/rollback", FROM_SNAPSHOT)
    assert await_available(volume.client, volume.route)["last_failure"] is None


def test_two_tenants_at_once_agree_with_their_models(service):
    exports = [service.volume(size=SIZE, tenant=f"tenant{i}").export() for i in range(2)]
    models = at_once(lambda i: exercise(exports[i], 2 * SEED + i), range(2))
    service.blockd.kill()
    service.blockd.start()
    for export, model in zip(exports, models):
        assert export.connect().pread(SIZE, 0) == model


def test_a_clone_agrees_with_its_model_and_leaves_its_source_alone(service):
    original = random.Random(SEED).randbytes(SIZE)
    write(source := service.volume(size=SIZE), original)
    exercise(clone(source, "twin").export(), SEED, original)
    assert read(source) == original


def test_each_copy_keeps_its_own_data_whatever_becomes_of_the_others(service):
    volume = service.volume(size=9 * MIB)
    write(volume, DATA, 3 * MIB)
    original, route = bytes(3 * MIB) + DATA, snapshot(volume)
    write(volume, b"n" * MIB, 5 * MIB)
    changed = read(volume)
    twin, larger = clone(volume, "twin"), clone(volume, "larger", 24 * MIB, source=FROM_SNAPSHOT)

    volume.client.expect(200, "PATCH", volume.route, {"size_bytes": 20 * MIB})
    write(volume, b"g" * 11 * MIB, 9 * MIB)
    roll_back(volume)
    assert read(volume) == original + bytes(11 * MIB)

    volume.client.delete(volume.route)
    orphan = clone(volume, "orphan", source=FROM_SNAPSHOT)
    volume.client.delete(route)
    service.restart()
    assert (read(twin), read(larger), read(orphan)) == (
        changed, original + bytes(15 * MIB), original)
    assert service.operator.expect(200, "POST", "/v1/checks", {})["findings"] == []


def test_new_and_grown_space_reads_as_zeros(service):
    write(old := service.volume(size=6 * MIB), DATA)
    old.client.delete(old.route)
    new = service.volume(size=5 * MIB + 4096, tenant="rival")
    assert read(new) == bytes(5 * MIB + 4096)
    write(new, DATA[:5 * MIB + 4096])
    with opened(new) as handle:
        new.client.expect(200, "PATCH", new.route, {"size_bytes": 12 * MIB})
        handle.pwrite(DATA[:4096], 0)
    assert read(new) == DATA[:5 * MIB + 4096] + bytes(7 * MIB - 4096)


def test_holes_are_found_and_data_is_never_called_one(service):
    volume = service.volume(size=3 << 30)
    write(volume, DATA[:4096], (2 << 30) + 4096)
    with opened(clone(volume, "twin")) as handle:
        assert list(extents(handle, 1 << 30)) == [(1 << 30, True)]
        offset, data = 2 << 30, []
        for size, is_hole in extents(handle, 1 << 29, offset):
            data += [] if is_hole else [(offset, offset + size)]
            offset += size
    [(start, end)] = data
    assert start <= (2 << 30) + 4096 < end <= start + 4 * MIB


@pytest.mark.parametrize("service", ["rbd"], indirect=True)
def test_a_snapshot_of_a_volume_in_use_is_one_instant_of_it(service):
    volume = service.volume(size=16 * MIB)
    with counting(volume) as advance:
        for round_ in range(4):
            acknowledged, data = advance(), read(clone(volume, f"copy{round_}"))
            numbers = sorted(int.from_bytes(data[i * MIB:i * MIB + 8], "big") for i in range(16))
            assert numbers == list(range(numbers[0], numbers[0] + 16))
            assert numbers[-1] >= acknowledged
