"""Seeded tests are short by default. `tests/run soak` makes them long, with a new seed."""

import os
import random

SEED = int(os.environ.get("BERTH_SEED") or 1)
FACTOR = int(os.environ.get("BERTH_SOAK") or 1)


def dice():
    print(f"BERTH_SEED={SEED}")
    return random.Random(SEED)


def rounds(count):
    return count * FACTOR
