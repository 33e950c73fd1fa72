"""How soon IO resumes once a killed server is ready again, with the agent and without it."""

import concurrent.futures
import os
import pathlib
import random
import statistics
import sys
import time
from typing import Any

from bench.rounds import print_row
from harness import kernel
from harness.agent import Agent
from harness.daemons import wait_until
from harness.service import ADDRESSES, Service

ROUNDS = 10
TARGET_SECONDS = 3


def write_until_done(device: Any) -> float:
    wait_until(lambda: not kernel.errno_of(device.write, bytes(4096)), "a write")
    return time.monotonic()


def resume_seconds(service: Service, device: Any) -> float:
    with concurrent.futures.ThreadPoolExecutor() as threads:
        service.blockd.kill()
        write = threads.submit(write_until_done, device)
        # So that the server comes back at any point of the client's attempts.
        time.sleep(random.uniform(0, 2))
        service.blockd.start()
        ready = time.monotonic()
        return write.result() - ready


def main() -> int:
    folder = pathlib.Path(os.environ["TMPDIR"])
    results = {}
    with Service(folder, folder / "pool", ADDRESSES, ["--nbd", "127.0.0.1"]) as service:
        with Agent(service) as agent:
            for protocol in ("rnbd", "nbd"):
                _, device = agent.attach(service.volume(protocol), protocol=protocol)
                results[f"{protocol.upper()}, with the agent"] = [
                    resume_seconds(service, device) for _ in range(ROUNDS)]
        alone = resume_seconds(service, service.volume("bare").attach("h2").map())

    print_row(f"seconds from ready, of {ROUNDS}", ["median", "worst", "median / alone"])
    for name, times in results.items():
        median = statistics.median(times)
        print_row(name, [f"{each:.2f}" for each in (median, max(times), median / alone)])
    print_row("RNBD alone, once, with errors", [f"{alone:.2f}"])
    met = max(max(times) for times in results.values()) <= TARGET_SECONDS
    print(f"The target of {TARGET_SECONDS} s is {'met' if met else 'MISSED'}.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
