"""What a map says where there is reference data."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import shapely

from vicinal.assessment.confusion import confusion_matrix
from vicinal.io.feature_blocks import Labelled, feature_blocks, label_column, note_skipped, place_labelled
from vicinal.io.label_raster import is_raster, open_labels
from vicinal.io.labels import UNLABELLED, Legend, encode_labels, label_text
from vicinal.io.outlines import nowhere, single_parts
from vicinal.io.vectors import read_features
from vicinal.jobs.assess.census import Census
from vicinal.report.content import NO_CLASS
from vicinal.threads import threaded_map
from vicinal.tiles import Block, Window

STRATUM = "stratum"  # the column in which a drawn sample records each point's class on the map


class Pairs(NamedTuple):
    """How often each reference class meets each code of the map."""

    name: str
    kind: str  # "points", "polygons" or "raster"
    legend: Legend  # the reference's own
    labels: np.ndarray  # (pairs,) positions in it
    codes: np.ndarray  # (pairs,)
    counts: np.ndarray  # (pairs,) points or pixels
    groups: np.ndarray  # (pairs,) the point or polygon that each is from
    has_other_strata: bool = False  # a sample that was drawn from another map


def read_pairs(source: Any, census: Census, label: str | None, ignore: Iterable[Any], notes: list[str]) -> Pairs:
    if is_raster(source, label):
        return _from_raster(source, census, ignore, notes)
    features = read_features(source, needs=label, notes=notes)
    labelled = place_labelled(features, census.grid, label_column(features, label, notes), None, ignore, notes)
    parts, rows = single_parts(labelled.geometries)
    if shapely.get_dimensions(parts).any():
        return _from_polygons(labelled, census, notes)
    return _from_points(labelled, shapely.get_coordinates(parts), rows, census, notes)


def _from_points(labelled: Labelled, places: np.ndarray, rows: np.ndarray, census: Census, notes: list[str]) -> Pairs:
    """Every point counts, also where two share a pixel."""
    features = labelled.features
    within = ((places >= 0) & (places < census.grid.shape[::-1])).all(axis=1)
    if not within.any():
        raise nowhere(features, census.grid, census.name)
    beyond = np.setdiff1d(np.flatnonzero(labelled.labels != UNLABELLED), rows[within])
    note_skipped(features, beyond, f"outside {census.name}", notes)
    rows, (across, down) = rows[within], places[within].astype(np.intp).T
    codes, classified = np.zeros(len(rows), census.map.raster.dtype), np.zeros(len(rows), bool)
    for stripe in census.stripes:
        if len(here := np.flatnonzero((down >= stripe.row) & (down < stripe.row + stripe.height))):
            codes[here], classified[here] = (a[down[here] - stripe.row, across[here]] for a in census.map.read(stripe))
    note_skipped(features, np.unique(rows[~classified]), "the map has no class there", notes)
    rows, codes = rows[classified], codes[classified].astype(np.int64)
    strata = [label_text(value) for value in features.columns[STRATUM][rows]] if STRATUM in features.columns else []
    is_other = any(
        stratum not in ("", str(code), census.class_name(code))
        for stratum, code in zip(strata, codes.tolist(), strict=False)
    )
    ones, groups = np.ones(len(rows), np.int64), np.arange(len(rows))
    return Pairs(features.name, "points", labelled.legend, labelled.labels[rows], codes, ones, groups, is_other)


def _from_polygons(labelled: Labelled, census: Census, notes: list[str]) -> Pairs:
    def count(block: Block) -> tuple[np.ndarray, np.ndarray]:
        codes, valid = census.map.read(block.window)
        return np.unique(codes[valid & block.inside], return_counts=True)

    blocks, rows = feature_blocks(labelled, census.grid, census.name, notes)
    table = [np.empty((4, 0), np.int64)]
    for group in sorted(range(len(blocks)), key=lambda n: blocks[n].window):
        codes, counts = count(blocks[group])
        table.append(
            np.array([np.full(len(codes), blocks[group].label), codes, counts, np.full(len(codes), group)], np.int64)
        )
    labels, codes, counts, groups = np.hstack(table)
    note_skipped(labelled.features, np.setdiff1d(rows, rows[groups]), "the map has no class there", notes)
    return Pairs(labelled.features.name, "polygons", labelled.legend, labels, codes, counts, groups)


def _from_raster(source: Any, census: Census, ignore: Iterable[Any], notes: list[str]) -> Pairs:
    reference = open_labels(source, census.grid, census.name, notes)

    def count(window: Window) -> Counter[tuple[int, int | None]]:
        (own, truth), (codes, mapped) = reference.encoded(window), census.map.encoded(window)
        matrix = confusion_matrix(truth.ravel(), mapped.ravel(), 256)[: len(own)]
        cells = np.argwhere(matrix).tolist()
        return Counter({(own[i], None if j == NO_CLASS else codes[j]): int(matrix[i, j]) for i, j in cells})

    met: Counter[tuple[int, int | None]] = sum(threaded_map(count, census.stripes), Counter())
    pixels: Counter[int] = Counter()
    for (truth, _), number in met.items():
        pixels[truth] += number
    background = reference.background(pixels, notes, unless=census.pixels)
    own = [code for code in pixels if code not in background]
    legend, positions = encode_labels(own, names=[reference.names.get(c) for c in own], ignore=ignore, notes=notes)
    position_of = {code: at for code, at in zip(own, positions.tolist(), strict=True) if at != UNLABELLED}
    if unmapped := sum(number for (truth, code), number in met.items() if code is None and truth in position_of):
        notes.append(f"The map has no class at {unmapped:,} of the reference's pixels, which were skipped.")
    table = [(position_of[t], code, n, 0) for (t, code), n in met.items() if code is not None and t in position_of]
    labels, codes, counts, groups = np.array(table, np.int64).reshape(-1, 4).T
    return Pairs(reference.raster.name, "raster", legend, labels, codes, counts, groups)
