"""The largest inputs that Vicinal accepts."""

from vicinal.errors import InputError

LIMITS = {
    "links between sites": 50_000_000,
    "bands": 2_000,
    "features": 2_000,
    "classes": 255,
    "sites": 5_000_000,
    "bytes in a model file": 2**31,
}


def check_limit(what: str, count: int, advice: str) -> None:
    """Refuse more of `what`, a key of LIMITS, than its limit. Call this before allocating."""
    if count > LIMITS[what]:
        raise InputError(f"There are {count:,} {what} and the limit is {LIMITS[what]:,}; {advice}.")
