"""A tenant's GET and attach beside floods of the API, and the rate of GETs from 50 clients, in
turns with the berth-api of an earlier commit."""

import contextlib
import http.client
import json
import multiprocessing
import os
import pathlib
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from api.flood import Flood, encode, large_labels
from bench.rounds import ROUNDS, conclude, print_row
from harness import rest
from harness.daemons import free_port
from harness.service import MIB, Service

ROOT = pathlib.Path(__file__).resolve().parents[2]
# The last commit at which the API served requests in the order of their arrival.
BASELINE = "7f873d4"
CLIENTS, RATE_SECONDS, TARGET_SPEEDUP = 50, 2, 3
SAMPLES, SAMPLING_SECONDS, TARGET_RATIO = 100, 10, 5
RELABELS, VOLUMES, LOUD_TENANTS = 1000, 1000, 4
NO_LIMIT = {"requests_per_second": 1_000_000}


class Load(NamedTuple):
    requests: list[bytes]
    connections: int = 64
    reconnects: bool = False


def build_baseline() -> str:
    folder = ROOT / ".build" / BASELINE
    if not folder.exists():
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", BASELINE])
        folder.mkdir()
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    return subprocess.check_output([folder / "deploy/build", "test"], text=True).strip()


@contextlib.contextmanager
def running(build: str) -> Iterator[Any]:
    """The listener is on TCP, as for clients on other machines."""
    os.environ["BERTH_BUILD"] = build
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = pathlib.Path(name)
        service: Any = Service(folder, folder / "pool", (), ["--nbd", f"unix:{folder}/nbd.sock"])
        service.api.address = f"127.0.0.1:{free_port()}"
        service.api.command += ["--listen", service.api.address]
        with service:
            yield service


def flood_until_told(address: str, load: Load, pipe: Any) -> None:
    with Flood(address, *load) as flood:
        time.sleep(0.5)
        before, started, cpu = flood.statuses.copy(), time.monotonic(), time.process_time()
        pipe.send(None)
        pipe.recv()
        seconds = time.monotonic() - started
        rates = {status: count / seconds for status, count in (flood.statuses - before).items()}
        pipe.send((rates, (time.process_time() - cpu) / seconds))


def beside(service: Any, load: Load,
           work: Callable[[], Any]) -> tuple[Any, dict[int, float], float]:
    """Returns what `work` does, the flood's answers a second by status, and its own share of a CPU.
    It has a process of its own, so that it does not hold the interpreter while a time is taken."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(
        target=flood_until_told, args=(service.api.address, load, theirs))
    process.start()
    ours.recv()
    result = work()
    ours.send(None)
    rates, cpu = ours.recv()
    process.join()
    return result, rates, cpu


def measure_rates(builds: dict[str, str]) -> bool:
    rates: dict[str, list[float]] = {name: [] for name in builds}
    busiest = 0.0
    for _ in range(ROUNDS):
        for name, build in builds.items():
            with running(build) as service:
                volume = service.volume()
                service.operator.expect(200, "PATCH", "/v1/tenants/acme", NO_LIMIT)
                load = Load([encode(volume.client.token, "GET", volume.route)], CLIENTS)
                _, answers, cpu = beside(service, load, lambda: time.sleep(RATE_SECONDS))
                assert set(answers) == {200}, answers
                rates[name].append(answers[200])
                busiest = max(busiest, cpu)
    print_row(f"GETs a second from {CLIENTS} clients", ["median", "least", "most"])
    for name, rounds in rates.items():
        print_row(name, (f"{each:,.0f}" for each in (
            statistics.median(rounds), min(rounds), max(rounds))))
    old, new = (statistics.median(rounds) for rounds in rates.values())
    print(f"That is {new / old:.1f} times the rate (target {TARGET_SPEEDUP}). The clients took at "
          f"most {busiest:.0%} of a CPU.")
    return new / old >= TARGET_SPEEDUP


def sample(volume: Any) -> list[list[float]]:
    """Returns the milliseconds of GETs and of attaches. The pauses are random, so that the requests
    meet a flood at any point, and keep the tenant within its rate limit."""
    def timed(status: int, method: str, path: str, body: Any = None) -> float:
        time.sleep(random.uniform(0, 0.02))
        started = time.perf_counter()
        connection = http.client.HTTPConnection("localhost")
        connection.sock = rest.connect(volume.client.address)
        connection.request(method, path, body and json.dumps(body).encode(),
                           {"Authorization": f"Bearer {volume.client.token}"})
        response = connection.getresponse()
        text = response.read()
        connection.close()
        assert response.status == status, text
        return (time.perf_counter() - started) * 1000

    gets: list[float] = []
    attaches: list[float] = []
    attachments, end = f"{volume.route}/attachments", time.monotonic() + SAMPLING_SECONDS
    while len(gets) < SAMPLES and time.monotonic() < end:
        gets.append(timed(200, "GET", volume.route))
        attaches.append(timed(201, "POST", attachments, {"protocol": "nbd"}))
        volume.client.delete(attachments)
    return [gets, attaches]


def prepare_loads(service: Any) -> dict[str, Load]:
    """The operator fills the catalog, since it has no rate limit."""
    louds = [service.volume(tenant=f"loud{number}") for number in range(LOUD_TENANTS)]
    loud, fast, operator = louds[0], service.volume(tenant="fast"), service.operator
    operator.expect(200, "PATCH", "/v1/tenants/fast", NO_LIMIT)
    for volume in louds:
        for number in range(RELABELS):
            operator.expect(200, "PATCH", volume.route, large_labels(number))
    for number in range(VOLUMES):
        operator.create("/v1/tenants/loud0/volumes", name=f"v{number}", size_bytes=MIB,
                        qos={"iops": {"limit": 1000}}, **large_labels(number))

    def of(volume: Any, method: str, path: str, body: Any = None) -> bytes:
        route = f"/v1/tenants/{volume.tenant}/{path}"
        return bytes(encode(volume.client.token, method, route, body))

    def churn(volume: Any) -> list[bytes]:
        return [request for number in range(256) for request in (
            of(volume, "POST", "volumes", {"name": f"new{number}", "size_bytes": MIB}),
            of(volume, "DELETE", f"volumes/new{(number + 128) % 256}"))]

    audit = [of(volume, "GET", "audit?page_size=1000") for volume in louds]
    return {
        "pages of the audit trail": Load(audit[:1]),
        "pages of volumes": Load([of(loud, "GET", "volumes?page_size=1000")]),
        "GETs on 1,000 connections": Load([of(loud, "GET", "volumes/disk")], 1000),
        "GETs, each on a new connection": Load([of(loud, "GET", "volumes/disk")], reconnects=True),
        "QoS changes among 1,000 volumes with QoS": Load(
            [of(loud, "PATCH", f"volumes/v{number}", {"qos": {"iops": {"limit": 2000}}})
             for number in range(VOLUMES)]),
        "GETs, with no rate limit": Load([of(fast, "GET", "volumes/disk")]),
        "relabels, with no rate limit": Load(
            [of(fast, "PATCH", "volumes/disk", large_labels(number)) for number in range(100)]),
        "creates and deletes, with no rate limit": Load(churn(fast)),
        "a wrong token on 1,000 connections": Load([encode("wrong", "GET", loud.route)], 1000),
        "/readyz on 1,000 connections": Load([encode(None, "GET", "/readyz")], 1000),
        f"pages of the audit trail, by {LOUD_TENANTS} tenants": Load(audit),
        "GETs on 1,500 connections": Load([of(loud, "GET", "volumes/disk")], 1500),
        "silence on 1,500 connections": Load([b""], 1500),
    }


def summarise(times: list[list[float]]) -> list[float]:
    return [figure for each in times for figure in (
        statistics.median(each), sorted(each)[len(each) * 9 // 10])]


def measure_neighbour(build: str) -> bool:
    with running(build) as service:
        quiet, loads = service.volume(tenant="quiet"), prepare_loads(service)
        alone = summarise(sample(quiet))
        print_row("a neighbour's ms (times alone)",
                  ["GET median", "GET p90", "attach median", "attach p90", "flood, a second"])
        print_row("alone", (f"{each:.2f}" for each in alone))
        misses = []
        for name, load in loads.items():
            times, answers, _ = beside(service, load, lambda: sample(quiet))
            figures = summarise(times)
            ratios = [figure / base for figure, base in zip(figures, alone)]
            cells = [f"{figure:.2f} ({ratio:.1f})" for figure, ratio in zip(figures, ratios)]
            print_row(name, [*cells, f"{sum(answers.values()):,.0f}"])
            if max(ratios[0], ratios[2]) > TARGET_RATIO:
                misses.append(name)
        print(f"berth-api peaked at {service.api.memory_kib('VmHWM') / 1024:.0f} MiB.")
    for name in misses:
        print(f"A median is over {TARGET_RATIO} times that alone beside {name}.")
    return not misses


def main() -> int:
    build = os.environ["BERTH_BUILD"]
    is_fast = measure_rates({f"commit {BASELINE}": build_baseline(), "Berth": build})
    return int(not conclude(measure_neighbour(build) and is_fast))


if __name__ == "__main__":
    sys.exit(main())
