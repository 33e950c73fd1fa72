"""Makes Soft-RoCE behave as a real card for one program; see tests/cards/card.h."""

import contextlib
import pathlib
import struct

from harness.faults import preloading

PROFILES = pathlib.Path(__file__).resolve().parent.parent / "cards/profiles"
COUNTS = ("qp", "mr", "pd", "cq", "srq", "mw", "ring_bytes")


class Card:
    """Give `environment` to the program. Without a `device`, every device is this card."""

    def __init__(self, folder, profile, device=None):
        self.report = pathlib.Path(folder) / "card"
        self.environment = preloading(
            "card", CARD_PROFILE=str(PROFILES / profile), CARD_REPORT=str(self.report),
            **({"CARD_DEVICE": device} if device else {}))

    def counts(self):
        """The program's live objects, and what the real card would pin for their rings."""
        raw = self.report.with_suffix(".counts").read_bytes()
        return dict(zip(COUNTS, struct.unpack(f"{len(COUNTS)}q", raw)))

    def findings(self, kind):
        """Each "refused", "violation" or "exposed" that the card has reported, once."""
        log = self.report.with_suffix(".log")
        lines = log.read_text().splitlines() if log.exists() else []
        return sorted({line.partition(": ")[2] for line in lines if line.startswith(kind)})

    def flag(self, name):
        """The file that brings about a fault, for as long as it exists."""
        return self.report.with_suffix(f".{name}")

    @contextlib.contextmanager
    def silent_peers(self):
        """See tests/cards/silence.c."""
        self.flag("silent").touch()
        try:
            yield
        finally:
            self.flag("silent").unlink()

    def replace_as_a_peer(self, pid, old, new):
        """Changes the program's memory where a peer with the keys could. Returns how often."""
        count = 0
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            for region in self.findings("exposed"):
                address, size = map(int, region.split())
                memory.seek(address)
                if (offset := memory.read(size).find(old)) >= 0:
                    memory.seek(address + offset)
                    count += memory.write(new) > 0
        return count
