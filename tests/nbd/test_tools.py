"""The programs that people use take the attachment's reply as it is."""

import json
import random

import pytest

from harness.daemons import free_port
from harness.kernel import run
from harness.service import MIB, Service

SIZE = 64 * MIB
DATA = [(0, 3 * MIB), (16 * MIB, 64 * 1024), (63 * MIB, MIB)]

everywhere = pytest.mark.parametrize("transport", ["tcp", "unix", "tls", "unix-tls"])


@pytest.fixture
def image(folder):
    path = folder / "image.raw"
    with path.open("wb") as file:
        for offset, size in DATA:
            file.seek(offset)
            file.write(random.Random(offset).randbytes(size))
    return path


def data_ranges(export):
    listed = json.loads(run("nbdinfo", "--map", "--json", export.libnbd_uri()))
    assert sum(extent["length"] for extent in listed) == SIZE
    return [(extent["offset"], extent["length"]) for extent in listed if extent["type"] == 0]


@everywhere
def test_qemu_img_converts_and_compares(start, transport, image, folder):
    export = start(transport).volume().export()
    export.connect().pwrite(b"old" * 4096, 32 * MIB)
    qcow2 = folder / "image.qcow2"
    run("qemu-img", "convert", "-O", "qcow2", image, qcow2)

    run(*export.qemu_img("convert", qcow2, "-n"))
    assert "identical" in run(*export.qemu_img("compare", qcow2))
    assert export.volume.stored(SIZE) == image.read_bytes()
    assert data_ranges(export) == DATA


@everywhere
def test_nbdcopy_copies_both_ways_and_keeps_the_holes(start, transport, image, folder):
    export = start(transport).volume().export()
    run("nbdcopy", "--flush", image, export.libnbd_uri())
    assert data_ranges(export) == DATA
    run("nbdcopy", export.libnbd_uri(), folder / "copy")
    assert (folder / "copy").read_bytes() == image.read_bytes()


@pytest.mark.parametrize("transport", ["tcp", "unix"])
def test_fio_verifies_every_size_over_several_connections(start, transport):
    export = start(transport).volume().export()
    output = run("fio", "--name=job", "--ioengine=nbd", f"--uri={export.uri}", "--rw=randwrite",
                 "--bsrange=512-1m", "--iodepth=32", "--numjobs=4", "--size=16m",
                 "--offset_increment=16m", "--verify=crc32c", "--verify_fatal=1",
                 "--verify_state_save=0", "--group_reporting", "--output-format=terse")
    read_kib = int(output.splitlines()[-1].split(";")[5])
    assert read_kib > 32 * 1024


@pytest.mark.parametrize("tls", ["optional", "required"])
def test_the_tools_reach_an_ipv6_listener(folder, image, tls):
    listener = f"[::1]:{free_port()},tls={tls}"
    with Service(folder, folder / "pool", (), ["--nbd", listener]) as service:
        export, qcow2 = service.volume().export(), folder / "image.qcow2"
        run("qemu-img", "convert", "-O", "qcow2", image, qcow2)
        run(*export.qemu_img("convert", qcow2, "-n"))
        assert export.volume.stored(SIZE) == image.read_bytes()
        if tls == "optional":
            assert data_ranges(export) == DATA
            run("fio", "--name=job", "--ioengine=nbd", f"--uri={export.uri}", "--size=1m")


def test_the_options_for_qemu_do_not_let_it_guess_the_format(export, folder):
    """A guest may write any header, and this one names a file on the host."""
    (folder / "private").write_bytes(b"p" * MIB)
    run("qemu-img", "create", "-f", "qcow2", "-b", folder / "private", "-F", "raw", folder / "head")
    export.connect().pwrite((folder / "head").read_bytes().ljust(MIB, b"\0"), 0)
    run("qemu-img", "convert", "--object", f"{export.tls['qemu_object']},dir={export.folder}",
        "--image-opts", export.tls["qemu_image_opts"], folder / "copy")
    assert (folder / "copy").read_bytes() == export.volume.stored(SIZE)
