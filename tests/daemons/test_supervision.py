"""What the daemons tell systemd, and take from it. tests/packages/ has the real one."""

import grp
import os
import socket
import stat
import subprocess

import pytest

from harness import rest
from harness.daemons import PATIENCE_SECONDS, Api, Blockd, wait_until
from harness.supervisor import Supervisor, stuck_thread

AS_SYSTEMD = 'exec 3<&0; LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"'


def test_the_status_follows_the_node(folder):
    node = Blockd(folder)
    api = Api(folder, node.socket)
    of_node, of_api = Supervisor(folder, node), Supervisor(folder, api)
    with api:
        of_api.await_line("STATUS=Serving, but berth-blockd does not answer")
        with node:
            of_node.await_line("READY=1")
            api.operator().get("/readyz")
            of_api.await_line("STATUS=Serving")
            of_api.await_feeding()
    assert "STATUS=Volumes in use: 0 (0 stalled, 0 failed); paths up: 0 of 0" in of_node.lines
    assert of_node.count("STOPPING=1") == of_api.count("STOPPING=1") == 1


@pytest.mark.parametrize("thread, name", [
    ("berth-worker", "a worker"), ("rtrs-server", "the RDMA thread"),
    ("berth-nbd", "the NBD thread"), ("berth-blockd", "the main thread")])
def test_one_stuck_thread_starves_the_watchdog(folder, thread, name):
    node = Blockd(folder, arguments=["--workers", 2, "--nbd", f"unix:{folder}/nbd.sock"])
    supervisor = Supervisor(folder, node)
    with node:
        supervisor.await_feeding()
        with stuck_thread(node.process.pid, thread):
            fed = supervisor.count("WATCHDOG=1")
            node.await_log(f"{name} is stuck")
            # It may have been seen alive once more than had been reported.
            assert supervisor.count("WATCHDOG=1") <= fed + 2
        supervisor.await_feeding()


def activate(api, listener):
    """Starts the API without --listen, on a socket that is passed to it."""
    return subprocess.Popen(["sh", "-c", AS_SYSTEMD, "sh", *api.command[:-2]], stdin=listener,
                            stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
def test_a_passed_socket_outlives_the_server(folder, family):
    api = Api(folder, "none")
    place = ("127.0.0.1", 0) if family == socket.AF_INET else str(folder / "passed.sock")
    with socket.create_server(place, family=family) as listener:
        address = ("%s:%d" if family == socket.AF_INET else "unix:%s") % listener.getsockname()
        for _ in range(2):
            waiting = rest.connect(address)
            server = activate(api, listener)
            try:
                waiting.sendall(b"GET /v1/tenants HTTP/1.0\r\n\r\n")
                assert b" 401 " in waiting.recv(100)
            finally:
                server.terminate()
            log = server.communicate(timeout=PATIENCE_SECONDS)[1]
            assert log.count("listening on") == 1
            assert server.returncode == 0


def test_a_passed_socket_of_the_wrong_kind_is_refused(folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as wrong:
        server = activate(Api(folder, "none"), wrong)
        assert "ListenStream=" in server.communicate(timeout=PATIENCE_SECONDS)[1]
    assert server.returncode == 1


def test_the_control_socket_can_be_shared_with_a_group(folder):
    with Blockd(folder, arguments=["--socket-group", grp.getgrgid(os.getgid()).gr_name]) as node:
        wait_until(lambda: stat.S_IMODE(node.socket.stat().st_mode) == 0o660, "the mode")
