"""Which parcels were trained on, and what a model that had not seen them made of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from vicinal.io.labels import UNLABELLED
from vicinal.io.outlines import Outline
from vicinal.mapping.learning import Learned
from vicinal.tiles import Block


class TrainedParcels(NamedTuple):
    labels: np.ndarray  # (parcels,) UNLABELLED where not trained on
    blocks: np.ndarray  # (parcels,) the training block that shares the most pixels with it
    held_out: np.ndarray  # (parcels, classes) its blocks' held-out probabilities; NaN where there are none


def trained_parcels(
    learned: Learned, shapes: np.ndarray, outlines: Sequence[Outline | None], sizes: np.ndarray
) -> TrainedParcels:
    """`shapes` are in pixel coordinates, and `sizes` counts the pixels that each covers."""
    blocks, classes = learned.blocks, len(learned.model.priors)
    unseen = learned.held_out.block_probabilities if learned.held_out else np.full((len(blocks), classes), np.nan)
    labels, largest = np.full((2, len(shapes)), UNLABELLED)
    held_out = np.full((len(shapes), classes), np.nan)
    for parcel, found in _matches(blocks, shapes, outlines, sizes).items():
        largest[parcel] = max(found)[1]
        labels[parcel] = blocks[largest[parcel]].label
        weights, members = np.array([match for match in found if blocks[match[1]].label == labels[parcel]]).T
        held_out[parcel] = weights @ unseen[members] / weights.sum()
    return TrainedParcels(labels, largest, held_out)


def _matches(
    blocks: Sequence[Block], shapes: np.ndarray, outlines: Sequence[Outline | None], sizes: np.ndarray
) -> dict[int, list[tuple[int, int]]]:
    """By parcel, the shared pixels and position of each block that lies mostly within it, or it within the block."""
    row, col, height, width = np.array([block.window for block in blocks]).T
    pairs = shapely.STRtree(shapes).query(shapely.box(col, row, col + width, row + height))
    block_sizes = [np.count_nonzero(block.inside) for block in blocks]
    matches = defaultdict(list)
    for at, parcel in pairs.T.tolist():
        block, outline = blocks[at], outlines[parcel]
        if outline and (part := outline.window.overlap(block.window)):
            shared = int(np.count_nonzero(outline.cover(part) & block.inside[part.within(block.window)]))
            if 2 * shared > min(block_sizes[at], sizes[parcel]):
                matches[parcel].append((shared, at))
    return matches
