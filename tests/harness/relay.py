"""TCP relays within this machine, which stand for a network that loses or delays packets."""

import contextlib
import socket
import threading
import time


class Relay:
    """It can go silent."""

    def __init__(self, port, host="127.0.0.1", target_host="127.0.0.1"):
        self.target, self.source_host = (target_host, port), None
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

    def _exchange(self, near, far):
        back = threading.Thread(target=self._pump, args=(far, near), daemon=True)
        back.start()
        self._pump(near, far)
        back.join()

    def _carry(self, near):
        time.sleep(self.connect_seconds)
        source = self.source_host and (self.source_host, 0)
        with near, contextlib.suppress(OSError), \
                socket.create_connection(self.target, source_address=source) as far:
            for each in (near, far):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.sockets |= {near, far}
            self._exchange(near, far)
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


class Link:
    """One connection through a HoldingRelay. `near` leads to the client."""

    def __init__(self, near, far):
        self.near, self.far = near, far
        self.allowance, self.held, self.answered_bytes = None, b"", 0
        self.lock = threading.Lock()

    def pass_requests(self):
        with contextlib.suppress(OSError):
            while data := self.near.recv(1 << 16):
                with self.lock:
                    if self.allowance is not None:
                        data, rest = data[:self.allowance], data[self.allowance:]
                        self.allowance -= len(data)
                        self.held += rest
                    self.far.sendall(data)
        if self.allowance is None:
            with contextlib.suppress(OSError):
                self.far.shutdown(socket.SHUT_WR)

    def pass_answers(self):
        while data := self.far.recv(1 << 16):
            self.answered_bytes += len(data)
            with contextlib.suppress(OSError):
                self.near.sendall(data)


class HoldingRelay(Relay):
    """It can keep what a client sends, and deliver that after the client has given up."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.links, self.holding = [], []

    def _exchange(self, near, far):
        link = Link(near, far)
        self.links.append(link)
        threading.Thread(target=link.pass_requests, daemon=True).start()
        link.pass_answers()
        near.shutdown(socket.SHUT_RDWR)

    def hold(self, after_bytes=0):
        """Applies to each connection that there is now, and not to later ones."""
        self.holding = self.links.copy()
        for link in self.holding:
            link.allowance = after_bytes

    def held_bytes(self):
        return sum(len(link.held) for link in self.holding)

    def hang_up_on_the_client(self):
        """The server hears nothing of that."""
        for link in self.holding:
            with contextlib.suppress(OSError):  # the client has closed the rest by itself
                link.near.shutdown(socket.SHUT_RDWR)

    def release(self, resumes=False):
        """Unless it `resumes`, all that comes later is held too."""
        for link in self.holding:
            with link.lock:
                link.far.sendall(link.held)
                link.allowance = None if resumes else 0
