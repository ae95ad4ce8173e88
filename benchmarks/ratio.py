"""One measured comparison."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Ratio:
    work: str
    rival: str
    rival_seconds: float
    our_seconds: float
    target: float
    note: str  # the accuracy of both sides, and anything extrapolated
    is_accurate: bool = True  # False if the target also asks for a lower error, and ours is higher
