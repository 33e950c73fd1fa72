"""`volume import` and `export`, against the real daemons."""

import contextlib
import json
import os
import random
import resource
import signal
import subprocess

import nbd
import pytest

from cli.runner import CONFLICT, FAILED, NOT_FOUND, UNREACHABLE, USAGE, Berthctl, Dev, finish
from cli.terminal import on_terminal
from harness.daemons import PATIENCE_SECONDS, free_port, wait_until
from harness.service import MIB, Service

SIZE = 64 * MIB
DATA = [(0, 3 * MIB), (16 * MIB + 8192, 4096), (SIZE - MIB, MIB)]
DATA_BYTES = sum(size for _, size in DATA)


@pytest.fixture
def dev(request, folder):
    with Dev(folder / "state", folder, *getattr(request, "param", ())) as dev:
        yield dev.wait_until_ready()


@pytest.fixture
def ctl(dev):
    dev.ctl("tenant", "create", "acme")
    return dev.ctl.using(BERTH_TENANT="acme")


@pytest.fixture
def image(folder):
    """It has holes, and written zeros as well."""
    path = folder / "image.raw"
    with path.open("wb") as file:
        file.write(bytes(20 * MIB))
        for offset, size in DATA:
            file.seek(offset)
            file.write(random.Random(offset).randbytes(size))
    return path


def stored(ctl):
    """The volume's bytes, as another client reads them."""
    uri = ctl("volume", "attach", "disk", "--protocol", "nbd", "--mode", "ro").strip()
    data = subprocess.check_output(["nbdcopy", uri, "-"])
    ctl("volume", "detach", "disk", "--name", "ro")
    return data


def is_sparse(path):
    return path.stat().st_blocks * 512 < DATA_BYTES + MIB


@contextlib.contextmanager
def stalled_import(ctl, *options):
    """One that has written something, and waits for more from its pipe."""
    read_end, write_end = os.pipe()
    # A shell's background job ignores SIGINT, and so would the import.
    process = ctl.start("volume", "import", "disk", "--file", "-", *options, stdin=read_end,
                        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    os.close(read_end)
    with open(write_end, "wb") as pipe:
        pipe.write(b"x" * 5 * MIB)
        pipe.flush()
        yield process


@pytest.mark.parametrize("dev", [
    (), ("--nbd", f"127.0.0.1:{free_port()},tls=required"), ("--nbd", f"[::1]:{free_port()}"),
    ("--nbd", f"[::1]:{free_port()},tls=required"),
], indirect=True, ids=["unix", "tls", "ipv6", "ipv6-tls"])
def test_an_image_goes_in_and_out_sparsely(dev, ctl, image, folder):
    report = {"size_bytes": SIZE, "data_bytes": DATA_BYTES}
    assert ctl.json("volume", "import", "disk", "--file", image) == report
    assert ctl.json("volume", "export", "disk", "--file", folder / "copy") == report
    assert (folder / "copy").stat().st_mode & 0o777 == 0o600
    assert ctl.json("volume", "attachments", "disk") == []
    dev.stop()
    [volume] = ctl.json("pool", "contents", dev.directory / "pool.disk")
    assert volume["data_bytes"] == DATA_BYTES
    ctl("pool", "extract", dev.directory / "pool.disk", volume["id"], folder / "stored")
    for path in folder / "stored", folder / "copy":
        assert path.read_bytes() == image.read_bytes() and is_sparse(path)


def test_both_work_through_pipes(ctl, image):
    with subprocess.Popen(["cat", image], stdout=subprocess.PIPE) as source:
        ctl.run("volume", "import", "disk", "--file", "-", "--size", "64MiB", stdin=source.stdout)
    with subprocess.Popen(["cmp", "-", image], stdin=subprocess.PIPE) as sink:
        ctl.run("volume", "export", "disk", "--file", "-", stdout=sink.stdin)
    assert sink.returncode == 0


def test_a_forced_import_leaves_nothing_of_the_old_data(ctl, image, folder):
    ctl("volume", "import", "disk", "--file", image)
    short = folder / "short"
    short.write_bytes(b"odd" * 333)
    assert "holds data" in ctl.fails(CONFLICT, "volume", "import", "disk", "--file", short)
    assert stored(ctl) == image.read_bytes()
    ctl("volume", "import", "disk", "--file", short, "--force")
    assert stored(ctl) == short.read_bytes().ljust(SIZE, b"\0")


def test_an_image_that_is_too_large_is_refused(ctl, image):
    line = "volume", "import", "disk", "--file"
    with subprocess.Popen(["cat", image], stdout=subprocess.PIPE) as source:
        piped = ctl.run(*line, "-", "--size", "8MiB", stdin=source.stdout, status=USAGE)
    assert "larger than the volume" in piped.stderr
    assert ctl.json("volume", "list") == []
    ctl("volume", "create", "disk", "--size", "8MiB")
    assert "larger than the volume" in ctl.fails(USAGE, *line, image)


def test_a_file_that_is_no_image_creates_nothing(ctl, folder):
    (folder / "empty").touch()
    for status, path, cause in [(NOT_FOUND, folder / "missing", "No such file"),
                                (USAGE, folder / "empty", "is empty"),
                                (FAILED, folder, "Is a directory")]:
        assert cause in ctl.fails(status, "volume", "import", "disk", "--file", path)
    assert ctl.json("volume", "list") == []


def test_an_interrupted_import_does_not_pass_for_a_whole_one(ctl):
    def interrupt(*options):
        with stalled_import(ctl, *options) as process:
            process.send_signal(signal.SIGINT)
            return finish(process, FAILED).stderr

    assert "interrupted" in interrupt("--size", "64MiB")
    assert ctl.json("volume", "list") == []
    ctl("volume", "create", "disk", "--size", "64MiB")
    assert "only part of the image" in interrupt()
    assert ctl.json("volume", "attachments", "disk") == []


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_forced_import_ends_another_and_keeps_the_volume(ctl, image, interrupt):
    with stalled_import(ctl, "--size", "64MiB") as first:
        assert "another import" in ctl.fails(CONFLICT, "volume", "import", "disk", "--file", image)
        ctl("volume", "import", "disk", "--file", image, "--force")
        if interrupt:
            first.send_signal(signal.SIGINT)
            finish(first, FAILED)
    assert first.wait(PATIENCE_SECONDS) != 0
    assert stored(ctl) == image.read_bytes()


def test_export_keeps_a_file_that_exists_and_waits_for_writers(ctl, image, folder):
    ctl("volume", "create", "disk", "--size", "1MiB")
    assert "exists" in ctl.fails(CONFLICT, "volume", "export", "disk", "--file", image)
    handle = nbd.NBD()
    handle.connect_uri(ctl("volume", "attach", "disk", "--protocol", "nbd").strip())
    handle.pwrite(b"x" * 512, 0)
    assert "writer" in ctl.fails(CONFLICT, "volume", "export", "disk", "--file", folder / "copy")
    assert not list(folder.glob("copy*"))
    ctl("volume", "export", "disk", "--file", image, "--force")
    assert image.read_bytes() == (b"x" * 512).ljust(MIB, b"\0")
    assert "exists already" in ctl.run("volume", "attach", "disk", "--protocol", "nbd").stderr
    assert "--name rw" in ctl.fails(NOT_FOUND, "volume", "detach", "disk")
    ctl("volume", "detach", "disk", "--name", "rw")
    assert ctl.json("volume", "attachments", "disk") == []


def test_a_failed_export_leaves_the_old_file(ctl, image, folder):
    ctl("volume", "import", "disk", "--file", image)
    (folder / "copy").write_text("last week's")
    result = ctl.run("volume", "export", "disk", "--file", folder / "copy", "--force",
                     status=FAILED,
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB)))
    assert "File too large" in result.stderr
    assert [path.read_text() for path in folder.glob("copy*")] == ["last week's"]
    assert ctl.json("volume", "attachments", "disk") == []


def test_another_server_at_the_nodes_address_is_sent_nothing(ctl, image, folder):
    address, bystander = folder / "state/nbd.sock", folder / "bystander"
    address.unlink()
    bystander.write_bytes(b"b" * SIZE)
    with subprocess.Popen(["qemu-nbd", "-t", "-f", "raw", "-k", address, bystander]) as impostor:
        try:
            wait_until(address.exists, "qemu-nbd")
            message = ctl.fails(UNREACHABLE, "volume", "import", "disk", "--file", image, "--force")
        finally:
            impostor.terminate()
    assert "TLS" in message or "encryption" in message
    assert bystander.read_bytes() == b"b" * SIZE


def test_a_terminal_gets_a_progress_bar(ctl, image):
    result, shown = on_terminal(ctl, "stderr", "volume", "import", "disk", "--file", image,
                                "--json")
    assert json.loads(result.stdout)["size_bytes"] == SIZE
    assert "#] 100%" in shown


@pytest.fixture
def node(folder):
    """A service whose node can be stopped by itself."""
    with Service(folder, folder / "pool", (), ["--nbd", f"127.0.0.1:{free_port()}"]) as service:
        service.tenant("acme")
        yield service


def ctl_of(node):
    return Berthctl(node.api.address, BERTH_TOKEN_FILE=node.api.token_file, BERTH_TENANT="acme")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_both_ride_out_a_restart_of_the_node(node, end):
    """The QoS keeps requests under way when the node goes."""
    def restart(process):
        getattr(node.blockd, end)()
        assert "waiting up to 10 minutes" in process.stderr.readline()
        node.blockd.start()
        volume.set_qos({"write_iops": None, "read_iops": None})

    data, source = random.Random(1).randbytes(24 * MIB), node.folder / "in"
    source.write_bytes(data)
    volume = node.volume(size=len(data), qos={"write_iops": {"limit": 1}})
    importing = ctl_of(node).start("volume", "import", "disk", "--file", source)
    wait_until(lambda: any(volume.stored(4096)), "the first write")
    restart(importing)
    finish(importing, 0)
    assert volume.stored(len(data)) == data

    volume.set_qos({"read_iops": {"limit": 1}})
    exporting = ctl_of(node).start("volume", "export", "disk", "--file", node.folder / "out")
    wait_until(lambda: any(path.stat().st_size for path in node.folder.glob("out*")), "a read")
    restart(exporting)
    finish(exporting, 0)
    assert (node.folder / "out").read_bytes() == data


def test_a_signal_ends_the_wait_for_the_node(node):
    node.volume()
    with stalled_import(ctl_of(node)) as process:
        node.blockd.kill()
    assert "waiting up to" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    message = finish(process, FAILED).stderr
    assert "interrupted" in message and "only part of the image" in message
