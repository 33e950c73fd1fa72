"""The simulated cards notice the mistakes that they are there for, and only on the right card."""

import errno
import os
import signal
import subprocess

import pytest

from harness.cards import Card
from harness.daemons import PATIENCE_SECONDS, program

pytestmark = pytest.mark.cards


def make(card, mistake):
    """The program frees nothing, and ASan would report the crash that one card causes."""
    options = card.environment["ASAN_OPTIONS"] + ":detect_leaks=0:handle_sigfpe=0"
    return subprocess.run([program("../tests/card-mistakes"), mistake], capture_output=True,
                          text=True, timeout=PATIENCE_SECONDS,
                          env=os.environ | card.environment | {"ASAN_OPTIONS": options})


@pytest.mark.parametrize("mistake, profile, returned, outcome, violation", [
    ("send_unconnected", "mlx5", errno.ENOMEM, "fine", None),
    ("send_unconnected", "e810-roce", 0, "fine", None),
    ("send_unconnected", "broadcom-44", errno.EINVAL, "fine", None),
    ("send_unconnected", "siw", -1, "fine", None),
    ("send_after_error", "e810-iwarp", 0, "failed", None),
    ("send_after_error", "chelsio", -errno.EINVAL, "fine", None),
    ("send_with_invalidation", "broadcom-44", errno.EINVAL, "fine", None),
    ("send_with_invalidation", "broadcom-47", 0, "fine", None),
    ("empty_write_after_data", "broadcom-47", 0, "failed", "length of the request before it"),
    ("empty_write_after_data", "broadcom-50", 0, "fine", None),
    ("empty_write_after_data", "e810-roce", 0, "failed", "uses the first of its list"),
    ("empty_shared_receive", "broadcom-50", 0, "failed", "no SGE on an SRQ"),
    ("empty_shared_receive", "mlx5", 0, "fine", None),
    ("empty_shared_receive", "e810-roce", errno.EOPNOTSUPP, "fine", None),
    ("read_into_local_memory", "e810-iwarp", 0, "fine", "without remote write access"),
    ("read_into_local_memory", "e810-roce", 0, "fine", None),
    ("fill_send_queue", "broadcom-50", errno.ENOMEM, "fine", None),
    ("small_cq", "broadcom-50", errno.ENOMEM, "fine", "has no room"),
    ("many_reads", "mlx5", errno.EINVAL, "fine", "more READs"),
    ("many_reads", "e810-roce", 0, "fine", None)])
def test_a_mistake_ends_as_on_the_card(folder, mistake, profile, returned, outcome, violation):
    card = Card(folder, profile)
    result = make(card, mistake)
    assert result.stdout.split() == [str(returned), outcome], result.stderr
    assert [violation in each for each in card.findings("violation")] == [True] * bool(violation)


def test_broadcoms_provider_crashes_on_a_send_before_the_mtu_is_set(folder):
    assert make(Card(folder, "broadcom-50"), "send_unconnected").returncode == -signal.SIGFPE


def test_a_profile_for_another_device_changes_nothing(folder):
    card = Card(folder, "broadcom-47", device="rxe1")
    assert make(card, "empty_write_after_data").stdout == "0 fine\n"
    assert not any(card.counts().values())


@pytest.mark.parametrize("line, complaint", [
    ("max_sge 4", "max_sge names no source"), ("max_sges 4 # x", "is not a setting")])
def test_a_bad_line_of_a_profile_is_refused(folder, line, complaint):
    (folder / "profile").write_text(line)
    result = make(Card(folder, folder / "profile"), "send_unconnected")
    assert result.returncode == 1 and complaint in result.stderr
