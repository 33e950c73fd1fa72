"""A tenant that does, at random and from many threads, whatever its token allows."""

import collections
import concurrent.futures
import random
import threading

from harness import rest
from harness.daemons import wait_until
from harness.noise.calls import Calls, Refused
from harness.noise.requests import Requests

CALLERS, CLIENTS = 10, 6
LEAST_SUCCESSES = 3


class NoisyTenant:
    """It runs for the length of a `with` block, which fails if the tenant has met an error that it
    should not have. A seed fixes what each thread draws, but not how the threads interleave."""

    def __init__(self, service, pools, dice):
        self.route = "/v1/tenants/noisy"
        self.client = rest.Client(service.api.address, service.tenant("noisy").token)
        self.service, self.pools = service, pools
        self.successes, self.refusals = collections.Counter(), collections.Counter()
        self.moves = {}  # the pool that a volume or snapshot has been sent to, by its ID
        self.stopping = threading.Event()
        self.actors = [kind(self, random.Random(dice.random()))
                       for kind in [Calls] * CALLERS + [Requests] * CLIENTS]

    def _run(self, actor):
        while not self.stopping.is_set():
            try:
                actor.act()
            except Refused as refusal:
                self.refusals[str(refusal)] += 1

    def check(self):
        """Raises what has ended a thread."""
        for future in self.futures:
            if future.done():
                future.result()

    def _rare_kinds(self):
        self.check()
        return [kind for kind in Calls.KINDS + Requests.KINDS
                if self.successes[kind] < LEAST_SUCCESSES]

    def await_success_of_every_kind(self):
        wait_until(lambda: not self._rare_kinds(), "each kind of action to succeed")

    def __enter__(self):
        self.threads = concurrent.futures.ThreadPoolExecutor(len(self.actors))
        self.futures = [self.threads.submit(self._run, actor) for actor in self.actors]
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.threads.shutdown()
        print(f"noisy tenant's successes: {dict(self.successes)}")
        print(f"noisy tenant's refusals: {dict(self.refusals)}")
        # The whole log is too long to find the cause of a failure in.
        print(*[line for line in self.service.api.log().splitlines()
                if ": info: " not in line][-20:], sep="\n")
        self.check()

    def delete_everything(self):
        def is_empty():
            volumes = self.client.items(f"{self.route}/volumes")
            snapshots = self.client.items(f"{self.route}/snapshots")
            for volume in volumes:
                self.client.request("DELETE", f"{self.route}/volumes/{volume['id']}/attachments")
                self.client.request("DELETE", f"{self.route}/volumes/{volume['id']}")
            for snapshot in snapshots:
                self.client.request("DELETE", f"{self.route}/snapshots/{snapshot['id']}")
            return not volumes and not snapshots

        wait_until(is_empty, "the noisy tenant's volumes and snapshots to go")
