"""Another tenant, whose host keeps connecting and checking its IO."""

import contextlib
import random
import threading

from harness.nvme_tcp import Controller
from harness.threads import in_background

ROUND_SECONDS = 0.2  # within the tenant's rate of connects


@contextlib.contextmanager
def busy_neighbour(service):
    """The `with` block fails if any of its connects or IOs has. Yields a function that does one
    more round at once."""
    kept, changing = (service.volume(name, tenant="neighbour").attach(dedicated=True).nvme
                      for name in ("kept", "changing"))
    stopping, turn = threading.Event(), threading.Lock()

    def do_round():
        with turn, Controller(changing) as newcomer:
            for queue in (lasting.io, newcomer.io):
                data = random.randbytes(32768)
                queue.write(data)
                assert queue.read(len(data)) == data

    def run():
        while not stopping.wait(ROUND_SECONDS):
            do_round()

    with Controller(kept) as lasting:
        do_round()
        running = in_background(run)
        try:
            yield do_round
        finally:
            stopping.set()
            running.result()
        do_round()
