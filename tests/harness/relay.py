"""A TCP relay on loopback that can go silent, like a network that drops all packets."""

import contextlib
import socket
import threading
import time


class Relay:
    def __init__(self, port, host="127.0.0.1"):
        self.target = ("127.0.0.1", port)
        self.listener = socket.create_server((host, 0))
        self.address = "%s:%d" % self.listener.getsockname()
        self.is_cut, self.carried, self.cut_after = False, 0, None
        self.sockets, self.pieces = set(), 0
        self.connect_seconds = 0

    def cut(self):
        self.is_cut = True

    def mend(self):
        """What has lost bytes meanwhile is of no use any more."""
        self._end_connections()
        self.is_cut, self.cut_after = False, None

    def _end_connections(self):
        for each in self.sockets.copy():
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if self.cut_after is not None and self.carried > self.cut_after:
                    self.cut()
                if not self.is_cut:
                    self.carried += len(data)
                    self.pieces += 1
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def _carry(self, near):
        time.sleep(self.connect_seconds)
        with near, contextlib.suppress(OSError), socket.create_connection(self.target) as far:
            for each in (near, far):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.sockets |= {near, far}
            back = threading.Thread(target=self._pump, args=(far, near), daemon=True)
            back.start()
            self._pump(near, far)
            back.join()
            self.sockets -= {near, far}

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                threading.Thread(target=self._carry, args=(near,), daemon=True).start()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self._end_connections()
