"""The colours of classes, shared by map.tif and the report."""

import colorsys
import itertools
import re
from collections.abc import Iterator, Sequence

# Words that a name may hold, and the shades that classes so named take in turn. The first match wins.
CONVENTIONS = (
    (r"wetland|marsh|swamp|bog\b|mangrove", ("#4fb3a5", "#2a7f78")),
    (r"water\b|river|rivière|lake|sea\b|ocean|eau\b|agua|água|wasser", ("#2b6cc4", "#6fb1ea", "#173f80")),
    (r"snow|ice\b|glacier", ("#a9e4f2",)),
    (r"clear(ed|cut|ing)|deforest|burn", ("#d9843b", "#7a3b1d")),
    (r"forest|forêt|wood|trees?\b|conifer|deciduous|bosque|wald", ("#1f7a3a", "#0e4a2a", "#4fa347")),
    (r"sc?hrub|scrub|bush|heath", ("#8f9a3c", "#66702a")),
    (r"grass|pasture|meadow|herbaceous|lawn", ("#a3d65c", "#6fc98a", "#cfe58a")),
    (r"crop|cultivat|agricult|arable|farm", ("#f0c93c", "#c79a1b", "#f7e08a")),
    (r"urban|built|building|settlement|village|town|city|artificial|roof|industr", ("#d1353a", "#8e1f3f", "#f08a80")),
    (r"road|asphalt", ("#4d4558",)),
    (r"bare|barren|soil|sand|rock|desert", ("#b8946a", "#dcc29a", "#86643f")),
)
# For other names, before colours are generated.
DISTINCT = (
    "#7b52ab",
    "#f28e2b",
    "#17a8c4",
    "#e86fb0",
    "#5b9e4d",
    "#8c564b",
    "#d4c020",
    "#3d4fa1",
    "#b5303f",
    "#b9a2e0",
)
GOLDEN_RATIO = (5**0.5 - 1) / 2


def class_colours(names: Sequence[str]) -> list[str]:
    """A different "#rrggbb" for each class: the conventional one where its name suggests it; never white or grey."""
    unused = {pattern: iter(shades) for pattern, shades in CONVENTIONS}
    others = _other_colours()
    colours = []
    for name in names:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()
        negated = re.match(r"(non?|not)\b", words)
        pattern = next((p for p in unused if not negated and re.search(rf"\b({p})", words)), None)
        colours.append((pattern and next(unused[pattern], None)) or next(others))
    return colours


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def _other_colours() -> Iterator[str]:
    yield from DISTINCT
    for index, (lightness, saturation) in enumerate(itertools.cycle([(0.7, 0.65), (0.32, 0.7), (0.5, 0.6)])):
        channels = colorsys.hls_to_rgb(index * GOLDEN_RATIO % 1, lightness, saturation)
        yield "#" + bytes(round(255 * channel) for channel in channels).hex()
