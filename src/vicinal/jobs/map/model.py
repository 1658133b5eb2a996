"""A map's model, with all that it needs to be applied to another image: the content of model.json."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vicinal.errors import InputError
from vicinal.io.grid import Grid
from vicinal.io.labels import Legend
from vicinal.io.scene import Scene
from vicinal.jobs.map.reading import Reading, storage_of
from vicinal.jobs.persistence import load_kind
from vicinal.mapping.familiarity import check_familiar, ground_has_changed
from vicinal.mapping.model import SceneModel
from vicinal.messages import listing
from vicinal.tiles import Survey


@dataclass(frozen=True)
class MapModel:
    """Pass one to `map_image(model=...)` or to `vicinal.save`."""

    classifier: SceneModel
    legend: Legend
    band_names: tuple[str, ...]
    scale: np.ndarray  # (bands,) of the training image; a band's value is stored * scale + offset
    offset: np.ndarray  # (bands,)
    grid: Grid  # of the training image
    reading: Reading
    storage: dict[str, Any] | None  # storage_of the training image, if it was read with options

    def to_dict(self) -> dict[str, Any]:
        return {
            "bands": {"names": list(self.band_names), "scale": self.scale.tolist(), "offset": self.offset.tolist()},
            "legend": self.legend.to_dict(),
            "grid": self.grid.to_dict(),
            "reading": self.reading.to_dict(),
            "storage": self.storage,
            "classifier": self.classifier.to_dict(),
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "MapModel":
        bands = content["bands"]
        return cls(
            SceneModel.from_dict(content["classifier"]),
            Legend.from_dict(content["legend"]),
            tuple(bands["names"]),
            np.array(bands["scale"]),
            np.array(bands["offset"]),
            Grid.from_dict(content["grid"]),
            Reading(**content["reading"]),
            content["storage"],
        )

    def reading_for(self, images: Any, asked: Reading, notes: list[str]) -> Reading:
        """An image that is stored like the training image is read like it, unless the user says otherwise."""
        inherited = asked.inheriting(self.reading)
        if inherited == asked or storage_of(images) != self.storage:
            return asked
        notes.append(f"The image is stored like the model's own, so it too was read with {inherited}.")
        return inherited

    def classifier_on(self, grid: Grid, survey: Survey) -> SceneModel:
        """Nearness to a training polygon counts only in the training image: on another date it would hide change."""
        comparable = grid.is_georeferenced or grid.shape == self.grid.shape
        if comparable and (start := grid.offset_in(self.grid)) is not None:
            placed = self.classifier.moved(*start)
            if not ground_has_changed(placed, survey, grid.shape):
                return placed
        return self.classifier.unplaced()

    def check(self, scene: Scene, survey: Survey, force: bool, notes: list[str]) -> None:
        """Refuse an image with another number of bands and, unless forced, one that is unlike the model's own."""
        trained_with = f" (the model's image was read with {self.reading})" if self.reading.given() else ""
        if len(scene.band_names) != len(self.band_names):
            raise InputError(
                f"The model needs {len(self.band_names)} bands ({listing(self.band_names, 12)}) but {scene.name} has "
                f"{len(scene.band_names)} with data ({listing(scene.band_names, 12)}){trained_with}; "
                "give the same bands in the same order."
            )
        why = _misplaced(scene.band_names, self.band_names) or check_familiar(self.classifier, survey, scene.grid.shape)
        if why:
            doubt = f"{scene.name} is unlike the model's own image{trained_with}: {why.rstrip('.')}"
            if not force:
                raise InputError(f"{doubt}; check the bands' order and scale, or add --force to map it anyway.")
            notes.append(f"{doubt}; it was mapped because of --force, and the map may be meaningless.")


def as_model(source: MapModel | str | os.PathLike[str]) -> MapModel:
    if isinstance(source, MapModel):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The model must be a map's model or the path of one, not a {type(source).__name__}.")
    return load_kind(source, ["map"], "vicinal map")


def _misplaced(names: Sequence[str], expected: Sequence[str]) -> str | None:
    """Names may differ from one image to the next, but a name that both have should be in one place."""
    shared = set(names) & set(expected)
    if len(shared) < len(names):  # bands known only by number are numbered anew when cut from a larger file
        shared = {name for name in shared if not re.search(r"\bband \d+$", name)}
    for place, (name, wanted) in enumerate(zip(names, expected, strict=True), 1):
        if name != wanted and name in shared:
            return f"its bands are in another order, with '{name}' in place {place} where the model has '{wanted}'"
    return None
