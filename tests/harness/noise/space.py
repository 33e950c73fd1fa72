"""The names and sizes of the noisy tenant's volumes, and the places that it writes to."""

BLOCK, SMALL_BYTES, PIB = 4096, 64 << 20, 1 << 50
# A copy has its source's family, so only a small volume is ever thick.
FAMILIES = {"small": 16, "huge": 8}  # the number of names for volumes, and for snapshots
PIECE_STARTS = (0, 1 << 29, 1 << 38, 1 << 47)


def spread(dice, least, most, unit):
    """A multiple of `unit`. Each order of magnitude is as likely, and the two ends are common."""
    drawn = dice.choice([least, most, *[least * (most / least) ** dice.random()] * 6])
    return int(drawn) // unit * unit


def any_name(dice, family=None):
    family = family or dice.choice(["small", "small", "huge"])
    return f"{family}-{dice.randrange(FAMILIES[family])}"


def any_size(dice, name, least=BLOCK):
    if family_of(name) == "small":
        return spread(dice, least, SMALL_BYTES, BLOCK)
    return spread(dice, max(least, 1 << 30), PIB, BLOCK)


def any_range(dice, size):
    """The start and the end of a range to write in. A huge volume has a few that are written again
    and again, besides the whole."""
    starts = [start for start in PIECE_STARTS if start + SMALL_BYTES <= size]
    return dice.choice([(0, size), *[(start, start + SMALL_BYTES) for start in starts]])


def family_of(name):
    return name.partition("-")[0]
