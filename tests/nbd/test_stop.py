"""SIGTERM answers what the server has read."""

import nbd
import pytest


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
