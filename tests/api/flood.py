"""Many connections that repeat requests as fast as they are answered, and ignore Retry-After."""

import collections
import concurrent.futures
import contextlib
import itertools
import json
import re
import selectors
import threading

from harness import rest
from harness.daemons import wait_until
from harness.sockets import allow_many_descriptors

LENGTH = re.compile(rb"\r\nContent-Length: (\d+)")
HUNG_UP = 0  # in place of a status


def encode(token, method, path, body=None):
    text = b"" if body is None else json.dumps(body).encode()
    authorization = f"Authorization: Bearer {token}\r\n" if token else ""
    return (f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n{authorization}"
            f"Content-Length: {len(text)}\r\n\r\n").encode() + text


def large_labels(mark, count=7):
    """By default, as large as the audit trail keeps them."""
    return {"labels": {f"key{number}": f"{mark:x>256}" for number in range(count)}}


def relabel(client, path, count):
    """Waits out the rate limit."""
    def change(mark):
        while (response := plain.request("PATCH", path, large_labels(mark))).status == 429:
            pass
        assert response.status == 200, response.body

    plain = rest.Client(client.address, client.token)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        list(threads.map(change, range(count)))


class Flood:
    """Runs in a thread for the length of a `with` block. One thread and no parsing of bodies keep
    it much cheaper than the server. `requests` are from encode(), and are sent in a cycle."""

    def __init__(self, address, requests, connections, reconnects=False):
        self.address, self.requests = address, itertools.cycle(requests)
        self.connections, self.reconnects = connections, reconnects
        self.statuses = collections.Counter()
        self.has_sent, self.ends = threading.Event(), threading.Event()
        self.selector = selectors.DefaultSelector()
        self.thread = threading.Thread(target=self.run)
        self.buffer = bytearray(1 << 20)

    def __enter__(self):
        allow_many_descriptors()
        self.thread.start()
        wait_until(self.has_sent.is_set, "the flood to begin")
        return self

    def __exit__(self, *_):
        self.ends.set()
        self.thread.join()

    def await_answers(self, status, count):
        wanted = self.statuses[status] + count
        wait_until(lambda: self.statuses[status] >= wanted, f"{count} more answers with {status}")

    def run(self):
        for _ in range(self.connections):
            self.connect()
        self.has_sent.set()
        while not self.ends.is_set():
            for key, _ in self.selector.select(0.05):
                self.receive(key.fileobj, key.data)
        for key in list(self.selector.get_map().values()):
            key.fileobj.close()
        self.selector.close()

    def connect(self):
        stream = rest.connect(self.address)
        stream.settimeout(None)
        self.selector.register(stream, selectors.EVENT_READ, {})
        self.send(stream)

    def send(self, stream):
        with contextlib.suppress(ConnectionError):
            stream.sendall(next(self.requests))

    def receive(self, stream, answer):
        count = 0
        with contextlib.suppress(ConnectionError):
            count = stream.recv_into(self.buffer)
        if count and not answer:
            # The server sends its headers in one piece.
            end = self.buffer.index(b"\r\n\r\n", 0, count) + 4
            length = LENGTH.search(self.buffer, 0, end)
            answer.update(status=int(self.buffer[9:12]), left=end + int(length[1] if length else 0))
        if count and answer["left"] > count:
            answer["left"] -= count
            return
        self.statuses[answer["status"] if count else HUNG_UP] += 1
        answer.clear()
        if count and not self.reconnects:
            self.send(stream)
            return
        self.selector.unregister(stream)
        stream.close()
        self.connect()
