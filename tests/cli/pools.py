"""Disk pools in files, for the commands that need no service."""

import os

from cli.runner import Berthctl
from harness.service import MIB

SIZE = 64 * MIB


def offline(folder):
    """It has no token, and there is no API."""
    return Berthctl(f"unix:{folder}/none")


def blank(path, size=SIZE):
    path.touch()
    os.truncate(path, size)
    return path


def allocated(path):
    return path.stat().st_blocks * 512


def uuid_of(ctl, pool):
    return ctl.json("pool", "check", pool)["uuid"]
