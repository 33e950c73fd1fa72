"""`pool check`, `contents` and `extract`, on pools that a real node has written."""

import dataclasses
import json
import pathlib
import random
import resource
import struct
import tempfile

import nbd
import pytest

from cli.disks import patch
from cli.pools import allocated, blank, offline
from cli.runner import CONFLICT, FAILED, NOT_FOUND, USAGE, Dev
from cli.tables import rows
from harness.disk_format import BLOCK, damage_leaves
from harness.disk_pools import DiskPool
from harness.service import MIB

LEAF_BYTES = 16 * MIB
SIZE = 3 * LEAF_BYTES + BLOCK
DATA = [(0, 2 * MIB), (LEAF_BYTES + 8192, BLOCK), (SIZE - BLOCK, BLOCK)]


@dataclasses.dataclass
class Written:
    """The bytes of a pool, while its node ran and once it had stopped, and of what is in it."""
    ids: dict = dataclasses.field(default_factory=dict)
    images: dict = dataclasses.field(default_factory=dict)
    running: bytes = b""
    stopped: bytes = b""


def write(ctl, name, image, ranges):
    handle = nbd.NBD()
    handle.connect_uri(ctl("volume", "attach", name, "--protocol", "nbd").strip())
    for offset, size in ranges:
        image[offset:offset + size] = data = random.Random(f"{name}{offset}{size}").randbytes(size)
        handle.pwrite(data, offset)
    handle.shutdown()
    return bytes(image)


@pytest.fixture(scope="module")
def written():
    result, image = Written(), bytearray(SIZE)
    with tempfile.TemporaryDirectory(prefix="berth-") as name:
        folder = pathlib.Path(name)
        offline(folder)("pool", "format", folder / "pool.disk", "--size", "64MiB")
        with Dev(folder, folder) as dev:
            ctl = dev.wait_until_ready().ctl.using(BERTH_TENANT="acme")
            ctl("tenant", "create", "acme")
            made = [ctl.json("volume", "create", "data", "--size", str(SIZE)),
                    ctl.json("volume", "create", "thick", "--size", "1MiB", "--thick")]
            result.images["thick"] = write(ctl, "thick", bytearray(MIB), [(BLOCK, BLOCK)])
            result.images["snapshot"] = write(ctl, "data", image, DATA)
            made.append(ctl.json("snapshot", "create", "snapshot", "--volume", "data"))
            result.images["data"] = write(ctl, "data", image, [(BLOCK, BLOCK)])
            result.ids = {each["name"]: each["id"] for each in made}
            result.running = (folder / "pool.disk").read_bytes()
        result.stopped = (folder / "pool.disk").read_bytes()
    return result


@pytest.fixture
def ctl(folder):
    return offline(folder)


@pytest.fixture
def pool(folder, written):
    (folder / "pool").write_bytes(written.stopped)
    return folder / "pool"


def journal_blocks(pool):
    """The sequence number and the offset of each; see docs/disk-format.md."""
    data = pool.read_bytes()
    return [(struct.unpack_from("<Q", data, offset + 32)[0], offset)
            for offset in range(0, len(data), BLOCK) if data.startswith(b"BerthJnl", offset)]


def report_of(ctl, pool, *options, status):
    return json.loads(ctl.run("pool", "check", pool, "--json", *options, status=status).stdout)


@pytest.mark.parametrize("state", ["stopped", "running"])
def test_everything_comes_out_as_it_went_in_and_the_pool_is_unchanged(ctl, pool, written, state):
    """A copy of the running pool is what a crash would have left."""
    pool.write_bytes(getattr(written, state))
    assert "is sound" in ctl.run("pool", "check", pool).stderr
    for name, image in written.images.items():
        file = pool.with_name(name)
        result = ctl.json("pool", "extract", pool, written.ids[name], file)
        assert (result["size_bytes"], result["lost"]) == (len(image), [])
        assert file.read_bytes() == image and file.stat().st_mode & 0o777 == 0o600
        assert result["data_bytes"] <= allocated(file) < 3 * MIB
    assert pool.read_bytes() == getattr(written, state)


def test_contents_tell_what_is_shared(ctl, pool, written):
    listed = {each["id"]: each for each in ctl.json("pool", "contents", pool)}
    assert sorted(listed) == sorted(written.ids.values())
    data, thick = listed[written.ids["data"]], listed[written.ids["thick"]]
    assert (data["size_bytes"], data["thick"], data["damaged"]) == (SIZE, False, False)
    assert data["data_bytes"] == sum(size for _, size in DATA) < data["held_bytes"]
    assert 0 < data["exclusive_bytes"] < MIB
    assert thick["thick"] and thick["exclusive_bytes"] == thick["held_bytes"]
    table = {row["ID"]: row for row in rows(ctl("pool", "contents", pool))}
    assert (table[thick["id"]]["SIZE"], table[thick["id"]]["THICK"]) == ("1 MiB", "yes")


def test_extract_overwrites_nothing_by_accident(ctl, pool, written, folder):
    extract, file = ["pool", "extract", pool, written.ids["thick"]], folder / "file"
    file.write_text("precious")
    (folder / "link").symlink_to(pool)
    assert "--force" in ctl.fails(CONFLICT, *extract, file)
    assert "the pool itself" in ctl.fails(USAGE, *extract, folder / "link", "--force")
    assert "regular file" in ctl.fails(USAGE, *extract, folder, "--force")
    assert "pool contents" in ctl.fails(NOT_FOUND, *extract[:-1], "thick", file, "--force")
    assert "File too large" in ctl.run(
        *extract, file, "--force", status=FAILED,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (BLOCK, BLOCK))).stderr
    assert [path.read_text() for path in folder.glob("file*")] == ["precious"]
    ctl(*extract, file, "--force")
    assert file.read_bytes() == written.images["thick"]


def test_one_bad_copy_is_reported_and_mended(ctl, pool):
    damage_leaves(DiskPool(pool), LEAF_BYTES, copies=[0])
    result = ctl.run("pool", "check", pool, status=FAILED)
    assert result.stdout.startswith("fault") and "--repair" in result.stderr
    report = report_of(ctl, pool, "--repair", status=0)
    assert report["before_repair"] and report["findings"] == report["damaged"] == []
    ctl("pool", "check", pool)


@pytest.mark.parametrize("options", [[], ["--repair"]], ids=["found", "given up"])
def test_a_lost_page_damages_only_its_volumes_and_never_passes_for_zeros(
        ctl, pool, written, folder, options):
    damage_leaves(DiskPool(pool), LEAF_BYTES)
    damaged = [written.ids["snapshot"], written.ids["data"]]
    assert report_of(ctl, pool, *options, status=FAILED)["damaged"] == damaged
    assert [each["id"] for each in ctl.json("pool", "contents", pool) if each["damaged"]] == damaged
    ctl("pool", "extract", pool, written.ids["thick"], folder / "thick")

    extract = "pool", "extract", pool, written.ids["data"], folder / "image"
    assert "--salvage" in ctl.fails(FAILED, *extract)
    assert not list(folder.glob("image*"))
    result = ctl.run(*extract, "--salvage", status=FAILED)
    assert rows(result.stdout) == [{"LOST OFFSET": str(LEAF_BYTES), "LENGTH": str(LEAF_BYTES)}]
    left = bytearray(written.images["data"])
    left[LEAF_BYTES:2 * LEAF_BYTES] = bytes(LEAF_BYTES)
    assert "is incomplete" in result.stderr and (folder / "image").read_bytes() == left


def test_a_gap_in_the_journal_is_passed_only_by_a_salvage(ctl, pool, written, folder):
    pool.write_bytes(written.running)
    journal = journal_blocks(pool)
    gap = sorted({sequence for sequence, _ in journal})[-3]
    for offset in (offset for sequence, offset in journal if sequence == gap):
        patch(pool, offset, bytes(BLOCK))
    assert not report_of(ctl, pool, status=FAILED)["opens"]
    extract = "pool", "extract", pool, written.ids["thick"], folder / "image"
    assert "--salvage" in ctl.fails(FAILED, *extract)
    assert written.ids["thick"] in ctl("pool", "contents", pool, "--salvage")
    assert "other tenant" in ctl.run(*extract, "--salvage", status=FAILED).stderr
    assert (folder / "image").read_bytes() == written.images["thick"]


@pytest.mark.parametrize("verb", ["check", "contents", "extract"])
def test_what_is_no_pool_or_is_being_served_is_refused(ctl, folder, verb):
    rest = ["vol_1", folder / "image"] if verb == "extract" else []
    assert "cannot find" in ctl.fails(NOT_FOUND, "pool", verb, folder / "missing", *rest)
    assert "a directory" in ctl.fails(USAGE, "pool", verb, folder, *rest)
    for size in 0, 64 * MIB:
        assert "pool" in ctl.fails(USAGE, "pool", verb, blank(folder / "blank", size), *rest)
    with Dev(folder / "state", folder) as dev:
        served = dev.wait_until_ready().directory / "pool.disk"
        assert "in use" in ctl.fails(CONFLICT, "pool", verb, served, *rest)
    assert not list(folder.glob("image*"))
