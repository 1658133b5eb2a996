"""One decision for each parcel, by the whole-group rule, from sums gathered a tile at a time."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from vicinal.assessment.held_out import summarise
from vicinal.gaussian.decision import decide
from vicinal.io.grid import Grid
from vicinal.io.labels import UNLABELLED, Legend
from vicinal.io.outlines import nowhere, outlines, to_pixels
from vicinal.io.vectors import features_of, read_frame
from vicinal.jobs.column_names import unused_name
from vicinal.jobs.map.parcel_sums import ParcelSums, TileParcels
from vicinal.jobs.map.parcel_training import trained_parcels
from vicinal.mapping.learning import Learned
from vicinal.mapping.model import SceneModel
from vicinal.messages import listing
from vicinal.report.content import Parcels


class ParcelLayer:
    """The user's parcels, placed on the image's grid."""

    def __init__(self, source: Any, grid: Grid, image: str, notes: list[str]) -> None:
        self._frame = read_frame(source, notes=notes)
        name = Path(source).name if isinstance(source, str | Path) else "the parcel layer"
        self._features = features_of(self._frame, name)
        self._shapes = to_pixels(self._features, grid, notes)
        self._outlines = outlines(self._shapes, grid.shape)
        self._frame_box = shapely.box(0, 0, *grid.shape[::-1])
        if not any(self._outlines):
            raise nowhere(self._features, grid, image)

    def by_tile(self, tile_height: int, tile_width: int) -> dict[tuple[int, int], TileParcels]:
        """Keyed by the first row and column of each tile that some parcel reaches."""
        tiles: dict[tuple[int, int], TileParcels] = defaultdict(lambda: TileParcels([], []))
        for at, outline in enumerate(self._outlines):
            if outline:
                row, col, height, width = outline.window
                for top in range(row - row % tile_height, row + height, tile_height):
                    for left in range(col - col % tile_width, col + width, tile_width):
                        tile = tiles[top, left]
                        tile.rows.append(at)
                        tile.outlines.append(outline)
        return dict(tiles)

    def decide(
        self,
        parts: Sequence[ParcelSums],
        classifier: SceneModel,
        legend: Legend,
        learned: Learned | None,
        notes: list[str],
    ) -> tuple[Any, Parcels]:
        """A GeoDataFrame of every row with its decision, and the report's summary of it."""
        rows, tile_counts, tile_totals = map(np.concatenate, zip(*parts, strict=True))
        counts, totals = np.zeros((len(self._shapes), 2), np.int64), np.zeros((len(self._shapes), tile_totals.shape[1]))
        np.add.at(counts, rows, tile_counts)
        np.add.at(totals, rows, tile_totals)
        covered, sizes = counts.T
        seen = sizes > 0
        probabilities = np.full((len(sizes), len(legend)), np.nan)
        if seen.any():
            probabilities[seen] = classifier.group_posterior(sizes[seen], totals[seen] / sizes[seen, None])
        if not seen.all():
            notes.append(
                f"No observed pixel has its centre in {self._features.naming(~seen)} of {self._features.name}, "
                "so these parcels keep their rows but have no class."
            )
        chosen = _chosen(probabilities, classifier.costs)
        columns = {
            "feature_id": self._features.ids,
            "predicted": _names(legend, chosen),
            "predicted_code": _codes(legend, chosen),
            "confidence": probabilities[np.arange(len(chosen)), chosen],
            **{f"p_{name}": column for name, column in zip(legend.names, probabilities.T, strict=True)},
            "pixels": sizes,
            "covered_share": sizes / np.maximum(covered, 1) * self._share_within_image(),
        }
        held_out = None
        if learned is not None:
            labels, blocks, chances = trained_parcels(learned, self._shapes, self._outlines, covered)
            predicted = _chosen(chances, classifier.costs)
            columns |= {"trained_as": _names(legend, labels), "held_out": _names(legend, predicted)}
            tested = predicted != UNLABELLED
            held_out = summarise(labels[tested], chances[tested], predicted[tested], blocks[tested])
        summary = Parcels(np.bincount(chosen[seen], minlength=len(legend)), int((~seen).sum()), held_out)
        return self._with_columns(columns, notes), summary

    def _share_within_image(self) -> np.ndarray:
        shares = np.ones(len(self._shapes))
        areas = shapely.area(self._shapes)
        cut = (areas > 0) & ~shapely.covers(self._frame_box, self._shapes)
        shares[cut] = shapely.area(shapely.intersection(self._shapes[cut], self._frame_box)) / areas[cut]
        return shares

    def _with_columns(self, columns: dict[str, Any], notes: list[str]) -> Any:
        frame = self._frame.to_frame() if self._frame.ndim == 1 else self._frame
        frame = frame.reset_index(drop=True)
        clashing = frame.columns.intersection(list(columns))
        for name in clashing:
            frame = frame.rename(columns={name: unused_name(name, [*frame.columns, *columns])})
        if len(clashing):
            notes.append(f"The parcels' own columns {listing(clashing)} are written with _input after their names.")
        return pd.concat([frame, pd.DataFrame(columns)], axis=1)


def _chosen(probabilities: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    return np.where(np.isnan(probabilities[:, 0]), UNLABELLED, decide(probabilities, costs))


def _names(legend: Legend, positions: np.ndarray) -> np.ndarray:
    return np.array([*legend.names, None], object)[positions]


def _codes(legend: Legend, positions: np.ndarray) -> Any:
    return pd.array([*legend.codes, None], "Int64")[positions]
