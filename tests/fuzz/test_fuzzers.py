"""Runs each libFuzzer target for $BERTH_FUZZ_SECONDS. An input that fails is kept in the build."""

import os
import subprocess
import tempfile

import pytest

from fuzz import seeds
from harness import soak
from harness.daemons import program

SECONDS = int(os.environ.get("BERTH_FUZZ_SECONDS") or 8)
TARGETS = ["rtrs", "nbd", "nvme", "nvme_tcp", "api", "node", "cli", "text", "csi", "disk"]


@pytest.mark.parametrize("target", TARGETS)
def test_no_input_breaks_it(target):
    fuzzer = os.path.abspath(program(f"../tests/fuzz-{target}"))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as corpus, \
            tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        for number, seed in enumerate(getattr(seeds, target)()):
            with open(f"{corpus}/seed{number}", "wb") as file:
                file.write(seed)
        result = subprocess.run(
            [fuzzer, corpus, f"-max_total_time={SECONDS}", f"-seed={soak.SEED}", "-timeout=60",
             "-close_fd_mask=3", f"-artifact_prefix={fuzzer}-"],
            cwd=work, capture_output=True, text=True, errors="replace")
    report = [line for line in result.stderr.splitlines() if not line.startswith("#")]
    assert result.returncode == 0, "\n".join(report)
    [summary] = [line for line in result.stderr.splitlines() if "\tDONE " in line]
    print(target, summary)
