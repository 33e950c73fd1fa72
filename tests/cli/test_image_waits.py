"""Import and export on a node that gives no answers. Their clock is put ahead to spare the wait."""

import contextlib
import http.server
import os
import pathlib
import random
import socketserver

import pytest

from cli.runner import FAILED, UNREACHABLE, Berthctl, finish
from harness.daemons import wait_until
from harness.fleet import Fleet
from harness.kernel import run
from harness.service import MIB
from harness.threads import in_background

DATA = random.Random(1).randbytes(16 * MIB)
HURRY_SOURCE = """
/* For LD_PRELOAD: puts the monotonic clock ahead by as many seconds as the file $HURRY has bytes,
 * and cuts polls short so that the program notices. */
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    LONGEST_POLL_MS = 20
};

static const char *path;

/* A sanitizer reads the clock before it can serve getenv() or stat(). */
__attribute__((constructor)) static void find_path(void)
{
    path = getenv("HURRY");
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    struct stat status;
    int r = (int)syscall(SYS_clock_gettime, clock, now);

    if (r == 0 && clock != CLOCK_REALTIME && path && stat(path, &status) == 0)
        now->tv_sec += status.st_size;
    return r;
}

int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    long ms = timeout_ms < LONGEST_POLL_MS ? timeout_ms : LONGEST_POLL_MS;

    return ppoll(fds, count, ms < 0 ? NULL : &(struct timespec){.tv_nsec = ms * 1000000}, NULL);
}
"""


@pytest.fixture(scope="module")
def hurry(tmp_path_factory):
    library = tmp_path_factory.mktemp("hurry") / "hurry.so"
    source = library.with_suffix(".c")
    source.write_text(HURRY_SOURCE)
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source)
    return library


@pytest.fixture
def fleet(folder):
    """In a cluster, since the API of a single node waits for it before each answer."""
    with Fleet(folder) as fleet:
        fleet.add_node()
        yield fleet


class Transfer:
    """One that is under way, and that the volume's QoS keeps from getting any further."""

    def __init__(self, fleet, library, verb, piece=b""):
        self.clock, image = fleet.folder / "clock", fleet.folder / "image"
        self.clock.touch()
        self.volume = fleet.volume(size=len(DATA))
        ctl = Berthctl(fleet.api.address, BERTH_TOKEN_FILE=fleet.api.token_file,
                       BERTH_TENANT="acme")
        if verb == "import":
            image.write_bytes(DATA)
        else:
            export = self.volume.export()
            handle = export.connect()
            for offset in range(0, len(DATA), MIB):
                handle.pwrite(piece, offset)
            export.detach()
        self.volume.set_qos({"bytes_per_second": {"limit": 1}})
        self.process = ctl.using(
            LD_PRELOAD=library, HURRY=self.clock, ASAN_OPTIONS="verify_asan_link_order=0",
        ).start("volume", verb, "disk", "--file", image)
        direction = "write" if verb == "import" else "read"
        wait_until(lambda: self.volume.io()[direction]["total"]["bytes"], "the first data")

    def count_sockets(self):
        links, folder = [], pathlib.Path(f"/proc/{self.process.pid}/fd")
        with contextlib.suppress(OSError):
            links = [os.readlink(fd) for fd in folder.iterdir()]
        return sum("socket:" in link for link in links)

    def hurry_to_end(self, status, seconds, when=lambda: True):
        def step():
            if when():
                os.truncate(self.clock, self.clock.stat().st_size + seconds)
            return self.process.poll() is not None

        try:
            wait_until(step, "the transfer to end")
        finally:
            self.process.kill()
        return finish(self.process, status).stderr


# With small pieces of data, an export waits for a block status and not for a read.
@pytest.mark.parametrize("verb, piece_bytes", [("import", 0), ("export", MIB), ("export", 4096)])
def test_a_silent_node_is_given_up(fleet, hurry, verb, piece_bytes):
    transfer = Transfer(fleet, hurry, verb, DATA[:piece_bytes])
    with fleet.blockd.frozen():
        assert "has been away for 10 minutes" in transfer.hurry_to_end(UNREACHABLE, 300)


def test_a_detach_ends_the_wait_for_a_silent_node(fleet, hurry):
    transfer = Transfer(fleet, hurry, "import")
    client, route = transfer.volume.client, f"{transfer.volume.route}/attachments"
    with fleet.blockd.frozen():
        detach = in_background(client.request, "DELETE", route)
        wait_until(lambda: fleet.sql("SELECT 1 FROM attachments WHERE state <> 'attached'"),
                   "the detach to begin")
        assert "has been detached" in transfer.hurry_to_end(FAILED, 5)
    detach.result()


def test_a_gateways_error_page_is_no_detach(fleet, hurry):
    class Gateway(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        def log_message(self, *_):
            pass

    transfer, asked = Transfer(fleet, hurry, "import"), []
    path = pathlib.Path(fleet.api.address.removeprefix("unix:"))
    fleet.api.stop()
    path.unlink(missing_ok=True)
    with socketserver.UnixStreamServer(str(path), Gateway) as gateway, fleet.blockd.frozen():
        in_background(gateway.serve_forever)
        try:
            message = transfer.hurry_to_end(UNREACHABLE, 60)
        finally:
            gateway.shutdown()
    assert asked and "has been away for 10 minutes" in message


def test_a_node_that_only_throttles_gets_an_hour(fleet, hurry):
    transfer = Transfer(fleet, hurry, "import")
    idle = transfer.count_sockets()
    # A leap of the clock during a handshake would make the node look dead.
    message = transfer.hurry_to_end(UNREACHABLE, 240, lambda: transfer.count_sockets() <= idle)
    assert "unanswered for 60 minutes" in message
