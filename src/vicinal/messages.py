"""Wording that notes and refusals share."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def listing(items: Iterable[Any], most: int = 5) -> str:
    """The first few items, for a message."""
    items = items if isinstance(items, np.ndarray) else list(items)
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
