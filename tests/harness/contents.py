"""A volume's data, as an NBD client sees it."""

import contextlib
import threading

from harness.daemons import wait_until
from harness.service import MIB, Volume
from harness.threads import in_background


@contextlib.contextmanager
def opened(volume, mode="rw"):
    export = volume.export(mode=mode)
    handle = export.connect()
    try:
        yield handle
    finally:
        export.detach()


def write(volume, data, offset=0):
    with opened(volume) as handle:
        for start in range(0, len(data), 8 * MIB):
            handle.pwrite(data[start:start + 8 * MIB], offset + start)


def read(volume):
    with opened(volume, "ro") as handle:
        size = handle.get_size()
        return b"".join(handle.pread(min(8 * MIB, size - start), start)
                        for start in range(0, size, 8 * MIB))


@contextlib.contextmanager
def counting(volume):
    """Writes 1, 2, 3 and so on round sixteen places, each after the last was acknowledged. Yields a
    function that waits for further writes, and returns the last."""
    handle, stop, done = volume.export().connect(), threading.Event(), [0]

    def count():
        while not stop.is_set():
            number = done[0] + 1
            handle.pwrite(number.to_bytes(8, "big") * 512, number % 16 * MIB)
            done[0] = number

    def advance():
        target = done[0] + 16
        wait_until(lambda: done[0] >= target or writer.done() and writer.result(), "writes")
        return done[0]

    writer = in_background(count)
    try:
        yield advance
    finally:
        stop.set()
        writer.result()


def await_available(client, route):
    return wait_until(lambda: (found := client.get(route))["state"] == "available" and found, route)


def snapshot(volume, name="snap"):
    """Returns its route, once it is whole."""
    volume.client.create(f"{volume.route}/snapshots", name=name)
    route = f"/v1/tenants/{volume.tenant}/snapshots/{name}"
    await_available(volume.client, route)
    return route


def clone(parent, name, size=None, **fields):
    """Of the parent itself, unless a `source` is given."""
    fields.setdefault("source", {"volume": parent.name})
    volume = Volume(parent.service, parent.client, parent.tenant, name, size, **fields)
    await_available(volume.client, volume.route)
    return volume
