"""A load on an NBD export that checks all it reads."""

import concurrent.futures
import random
import threading

from harness.daemons import wait_until

BLOCK = 4096


class VerifiedLoad:
    """It runs for the length of a `with` block, which fails if any IO has."""

    def __init__(self, export, blocks=256):
        self.handle, self.blocks = export.connect(), blocks
        self.written, self.count = {}, 0
        self.stopping = threading.Event()

    def _run(self):
        while not self.stopping.is_set():
            block = random.randrange(self.blocks)
            assert self.handle.pread(BLOCK, block * BLOCK) == self.written.get(block, bytes(BLOCK))
            self.written[block] = random.randbytes(BLOCK)
            self.handle.pwrite(self.written[block], block * BLOCK)
            self.count += 1

    def await_progress(self):
        target = self.count + 20
        wait_until(lambda: self.count >= target or self.future.done(), "the load to go on")
        assert not self.future.done(), self.future.result()

    def __enter__(self):
        threads = concurrent.futures.ThreadPoolExecutor(1)
        self.future = threads.submit(self._run)
        threads.shutdown(wait=False)
        self.await_progress()
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.await_progress()
        finally:
            self.stopping.set()
        self.future.result()
