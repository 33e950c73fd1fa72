"""SIGTERM answers what the server has read, and qemu waits for the server to return."""

import pathlib
import re
import subprocess

import nbd
import pytest

from harness.daemons import PATIENCE_SECONDS

MANUAL = pathlib.Path(__file__).parents[2] / "docs/nbd.md"


@pytest.mark.parametrize("transport", ["tcp", "unix", "tls"])
def test_throttled_writes_are_done_and_answered(start, transport):
    service = start(transport)
    volume = service.volume(qos={"write_iops": {"limit": 1}})
    handle = volume.export().connect()
    data = nbd.Buffer.from_bytearray(bytearray(b"w" * 512))
    cookies = [handle.aio_pwrite(data, 512 * place) for place in range(60)]
    handle.pread(512, 0)
    service.blockd.stop()
    for cookie in cookies:
        while not handle.aio_command_completed(cookie):
            handle.poll(-1)
    assert volume.stored(512 * 60) == b"w" * 512 * 60


def machine_options(export):
    """What the manual says to pass, with TLS or without."""
    if export.tls["required"]:
        return ["-object", f"{export.tls['qemu_object']},dir={export.folder}",
                "-drive", f"{export.tls['qemu_image_opts']},if=virtio"]
    drive = re.search(r'qemu-system-x86_64 -drive "(file=.*?)"', MANUAL.read_text())[1]
    return ["-drive", drive.replace("$uri", export.uri)]


@pytest.mark.parametrize("transport", ["tcp", "unix", "tls"])
def test_a_virtual_machine_loses_no_write_to_a_restart(start, transport):
    service = start(transport)
    volume = service.volume(qos={"write_iops": {"limit": 1}})
    machine = subprocess.Popen(
        ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-S", "-monitor", "stdio",
         *machine_options(volume.export())],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    said = []

    def write(blocks):
        """Through the guest's own drive. Returns once qemu has begun them all."""
        for block in blocks:
            print(f'qemu-io virtio0 "aio_write -q -P {block + 1} {block * 4}k 4k"',
                  file=machine.stdin)
        print("info status", file=machine.stdin, flush=True)
        while "VM status" not in (line := machine.stdout.readline()):
            assert line, said
            said.append(line)

    try:
        write(range(30))
        service.blockd.stop()
        write(range(30, 40))
        service.blockd.start()
        volume.set_qos({"write_iops": None})
        said += machine.communicate('qemu-io virtio0 aio_flush\nquit\n', PATIENCE_SECONDS)[:1]
    finally:
        machine.kill()
    assert [line for line in said if "failed" in line] == []
    assert volume.stored(40 * 4096) == b"".join(bytes([block + 1]) * 4096 for block in range(40))
