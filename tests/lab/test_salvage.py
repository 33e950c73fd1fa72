"""`berthctl pool extract` from a disk with a bad sector."""

import json
import random

import pytest

from cli.pools import SIZE, offline
from cli.runner import FAILED, Dev
from harness import kernel
from harness.service import MIB

pytestmark = pytest.mark.one_kernel

BLOCK, SECTOR = 4096, 512
BAD = MIB + 5 * BLOCK


def test_a_bad_sector_costs_one_block_and_is_never_passed_over(folder):
    ctl, pool, data = offline(folder), folder / "pool.disk", random.Random(1).randbytes(2 * MIB)
    (folder / "image").write_bytes(data)
    ctl("pool", "format", pool, "--size", str(SIZE))
    with Dev(folder, folder) as dev:
        dev.wait_until_ready().ctl("tenant", "create", "acme")
        dev.ctl("volume", "import", "data", "--file", folder / "image", "--tenant", "acme")
    [volume] = ctl.json("pool", "contents", pool)
    bad = pool.read_bytes().index(data[BAD:BAD + BLOCK]) // SECTOR

    kernel.run("modprobe", "-a", "loop", "dm-mod")
    with kernel.loop_device(pool) as disk:
        (folder / "table").write_text(
            f"0 {bad} linear {disk} 0\n{bad} 1 error\n"
            f"{bad + 1} {SIZE // SECTOR - bad - 1} linear {disk} {bad + 1}\n")
        kernel.run("dmsetup", "create", "--noudevsync", "worn", folder / "table")
        try:
            extract = "pool", "extract", kernel.dm_node("worn"), volume["id"], folder / "copy"
            assert f"at byte {BAD}" in ctl.fails(FAILED, *extract)
            result = ctl.run(*extract, "--salvage", "--json", status=FAILED)
        finally:
            kernel.run("dmsetup", "remove", "--noudevsync", "worn")
    assert json.loads(result.stdout)["lost"] == [{"offset": BAD, "length": BLOCK}]
    assert (folder / "copy").read_bytes() == data[:BAD] + bytes(BLOCK) + data[BAD + BLOCK:]
