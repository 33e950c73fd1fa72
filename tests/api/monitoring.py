"""Reads /metrics, and runs promtool."""

import re
import subprocess

from api.contract import ROOT

SHIPPED = ROOT / "deploy/monitoring"


def promtool(*arguments, text=""):
    done = subprocess.run([ROOT / "tests/tools/promtool", *arguments], input=text, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout


class Scrape:
    def __init__(self, client, more=""):
        self.text = client.get("/metrics").decode() + more
        self.types = dict(re.findall(r"^# TYPE (\S+) (\S+)$", self.text, re.MULTILINE))
        self.samples = {}
        for line in self.text.splitlines():
            if not line.startswith("#"):
                name, labels, value = re.fullmatch(r"(\w+)(?:{(.+)})? (\S+)", line).groups("")
                key = name, tuple(re.findall(r'(\w+)="([^"]*)"', labels))
                assert key not in self.samples, f"{line} is a duplicate"
                self.samples[key] = float(value)

    def select(self, name, **labels):
        """Returns pairs of labels and a value."""
        return [(dict(own), value) for (metric, own), value in self.samples.items()
                if metric == name and labels.items() <= dict(own).items()]

    def value(self, name, **labels):
        (_, value), = self.select(name, **labels)
        return value

    def buckets(self, name, **labels):
        """Returns a histogram's counts by their bounds, once it has been found consistent."""
        pairs = [(float(own["le"]), count)
                 for own, count in self.select(f"{name}_bucket", **labels)]
        bounds, counts = map(list, zip(*pairs))
        assert bounds == sorted(set(bounds)) and bounds[-1] == float("inf")
        assert counts == sorted(counts) and counts[-1] == self.value(f"{name}_count", **labels)
        steps = [count - before for before, count in zip([0, *counts], counts)]
        least = sum(step * bound for step, bound in zip(steps, [0, *bounds]))
        most = sum(step * bound for step, bound in zip(steps, bounds) if step)
        assert least <= self.value(f"{name}_sum", **labels) <= most
        return dict(pairs)
