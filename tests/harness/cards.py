"""Makes Soft-RoCE behave as a real card for one program; see tests/cards/card.h."""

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
        """Each "refused" or "violation" that the card has reported, once."""
        log = self.report.with_suffix(".log")
        lines = log.read_text().splitlines() if log.exists() else []
        return sorted({line.partition(": ")[2] for line in lines if line.startswith(kind)})
