"""With nothing set, a tenant's calls and IO all succeed, whatever its neighbour does."""

import nbd
import pytest

from api import contract
from harness import soak
from harness.contents import clone, opened, snapshot
from harness.export import errno_of
from harness.load import VerifiedLoad
from harness.noise.tenant import NoisyTenant
from harness.service import MIB, Service

pytestmark = pytest.mark.invariant(9)
POOL_BYTES = 1024 * MIB
SIZE = 4 * MIB


class Neighbour:
    def __init__(self, service, dice):
        self.service, self.dice = service, dice
        self.client, self.route = service.tenant("quiet"), "/v1/tenants/quiet"

    def names(self, collection):
        return {item["name"] for item in self.client.items(f"{self.route}/{collection}")}

    def check_and_write(self, volume, expected):
        """Returns the new contents."""
        contents = bytearray(expected)
        with opened(volume) as handle:
            assert handle.pread(len(expected), 0) == expected
            for length in (4096, 65536, MIB):
                offset = self.dice.randrange(0, len(contents) - length, 4096)
                contents[offset:offset + length] = data = self.dice.randbytes(length)
                handle.pwrite(data, offset)
            handle.flush()
            assert handle.pread(len(contents), 0) == contents
        return contents

    def run_round(self):
        volume = self.service.volume("first", SIZE, "quiet", thick=self.dice.random() < 0.3)
        contents = self.check_and_write(volume, bytes(SIZE))
        snapshot_route = snapshot(volume)
        self.check_and_write(volume, contents)
        copy = clone(volume, "copy", source={"snapshot": "snap"})
        self.client.expect(200, "PATCH", copy.route, {"size_bytes": 2 * SIZE})
        self.check_and_write(copy, contents + bytes(SIZE))
        assert self.names("volumes") == {"steady", "first", "copy"}
        assert self.names("snapshots") == {"snap"}
        for route in (volume.route, snapshot_route, copy.route):
            self.client.delete(route)


def take_most_of_the_pool(service, tenant):
    """Leaves the tenant a little, so that its calls both succeed and are refused."""
    with opened(service.volume("ballast", 2 * POOL_BYTES, tenant)) as handle:
        for offset in range(0, POOL_BYTES, 16 * MIB):
            if errno_of(handle.zero, 16 * MIB, offset, nbd.CMD_FLAG_NO_HOLE):
                break
        handle.trim(256 * MIB, 0)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long_tail)


@pytest.mark.parametrize("shared, other, rounds", [
    ("sparse", "xfs", 8), ("xfs", "sparse", 8),
    long("sparse", "xfs", 100), long("xfs", "ext4", 100), long("ext4", "loop4096", 100)])
def test_a_neighbour_succeeds_beside_a_tenant_that_does_all_it_may(folder, cleanup, make_pool,
                                                                   shared, other, rounds):
    dice, second = soak.dice(), make_pool(other, POOL_BYTES)
    service = cleanup.enter_context(Service(
        folder, make_pool(shared, POOL_BYTES), (),
        ["--nbd", f"unix:{folder}/nbd.sock", "--pool", f"other={second}"], observer=contract.check))
    noisy = NoisyTenant(service, ["default", "other"], dice)
    neighbour, steady = Neighbour(service, dice), service.volume("steady", SIZE, "quiet")
    take_most_of_the_pool(service, "noisy")
    with VerifiedLoad(steady.export()) as load, noisy:
        for _ in range(soak.rounds(rounds)):
            neighbour.run_round()
            load.await_progress()
            noisy.check()
        noisy.await_success_of_every_kind()
    noisy.delete_everything()
    service.await_reconciler()
    assert service.blockd.files() == {steady.id}
    assert not [line for line in (service.blockd.log() + service.api.log()).splitlines()
                if ": error: " in line and "space" not in line]
