"""A volume's data, as an NBD client sees it."""

import contextlib

from harness.daemons import wait_until
from harness.service import MIB, Volume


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
