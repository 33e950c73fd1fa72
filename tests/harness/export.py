"""An NBD attachment, as outside clients reach it."""

import contextlib
import urllib.parse

import nbd

from harness import daemons


class Export:
    """Clients use the node's first listener, and TLS if it requires that."""

    def __init__(self, volume, body, folder):
        self.volume, self.id, self.details = volume, body["id"], body["nbd"]
        self.route = f"{volume.route}/attachments/{self.id}"
        self.name, self.tls = self.details["export_name"], self.details["tls"]
        self.uri = self.details["uri"]
        self.folder = folder / self.id
        self.folder.mkdir(exist_ok=True)
        self.key_file = self.folder / "keys.psk"
        self.key_file.write_text(f"{self.tls['username']}:{self.tls['key']}\n")

    def address(self):
        parts = urllib.parse.urlsplit(self.uri)
        socket = urllib.parse.parse_qs(parts.query).get("socket")
        return f"unix:{socket[0]}" if socket else parts.netloc.rpartition("@")[2]

    def libnbd_uri(self):
        if not self.tls["required"]:
            return self.uri
        return f"{self.uri}{'&' if '?' in self.uri else '?'}tls-psk-file={self.key_file}"

    def qemu_img(self, command, file, *options):
        """Returns the command line of `convert` or `compare`, from a qcow2 file to the volume."""
        words = ["qemu-img", command, *options]
        if not self.tls["required"]:
            return [*words, file, self.uri]
        words += ["--object", f"{self.tls['qemu_object']},dir={self.folder}", "--image-opts"]
        if command == "convert":
            words.append("--target-image-opts")
        return [*words, f"driver=qcow2,file.filename={file}", self.tls["qemu_image_opts"]]

    def handle(self):
        """One that sends whatever it is asked to, so that the server has to do the refusing."""
        handle = nbd.NBD()
        handle.set_uri_allow_local_file(True)
        handle.set_strict_mode(0)
        handle.add_meta_context(nbd.CONTEXT_BASE_ALLOCATION)
        return handle

    def connect(self, handle=None):
        handle = handle or self.handle()
        handle.connect_uri(self.libnbd_uri())
        return handle

    def await_room(self):
        """Connects once the server has noticed that earlier connections are gone."""
        def attempt():
            with contextlib.suppress(nbd.Error):
                return self.connect()
        return daemons.wait_until(attempt, "room for a connection")

    def detach(self):
        self.volume.client.delete(self.route)


def errno_of(action, *arguments):
    """The name of the error that the server answers with, or None."""
    try:
        action(*arguments)
    except nbd.Error as error:
        return error.errno or error.string
    return None


def extents(handle, size, offset=0, flags=0):
    """One reply's (bytes, is_hole) pairs."""
    found = []

    def note(context, start, entries, error):
        assert set(entries[1::2]) <= {0, nbd.STATE_HOLE | nbd.STATE_ZERO}
        found.extend(zip(entries[::2], map(bool, entries[1::2])))

    handle.block_status(size, offset, note, flags)
    return found
