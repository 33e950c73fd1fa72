"""The names and sizes of the noisy tenant's volumes, and the places that it writes to."""

BLOCK, PIB = 4096, 1 << 50
# A copy has its source's family, so only a small volume is ever thick.
FAMILIES = {"small": 16, "huge": 8}  # the number of names for volumes, and for snapshots
PIECE_STARTS = (0, 1 << 29, 1 << 38, 1 << 47)


def spread(dice, least, most, unit):
    """A multiple of `unit`. Each order of magnitude is as likely, and the two ends are common."""
    drawn = dice.choice([least, most, *[least * (most / least) ** dice.random()] * 6])
    return int(drawn) // unit * unit


class Space:
    """Keeps what the tenant takes in any pool below `limit_bytes`, unless that is None."""

    def __init__(self, limit_bytes):
        # A volume counts twice, since a rollback or a move holds its old and its new contents.
        self.each_bytes = limit_bytes // (3 * sum(FAMILIES.values())) if limit_bytes else PIB

    def name(self, dice, family=None):
        family = family or dice.choice(["small", "small", "huge"])
        return f"{family}-{dice.randrange(FAMILIES[family])}"

    def size(self, dice, name, least=BLOCK):
        if family_of(name) == "small":
            return spread(dice, least, self.each_bytes, BLOCK)
        return spread(dice, max(least, 1 << 30), PIB, BLOCK)

    def writable(self, dice, size):
        """The start and the end of a range. A huge volume has a few, which are far apart."""
        if size <= self.each_bytes:
            return 0, size
        length = self.each_bytes // len(PIECE_STARTS)
        start = dice.choice([start for start in PIECE_STARTS if start + length <= size])
        return start, start + length


def family_of(name):
    return name.partition("-")[0]
