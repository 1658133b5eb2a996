"""What `map_image` returns."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from vicinal.assessment.held_out import HeldOut
from vicinal.io.gdal import gdal_settings
from vicinal.io.output import staged_output
from vicinal.jobs import persistence
from vicinal.jobs.map import files
from vicinal.jobs.map.layers import Layers, lazy_layers, read_layers
from vicinal.jobs.map.model import MapModel
from vicinal.jobs.map.stream import TileStream
from vicinal.jobs.map.summary import Summary
from vicinal.jobs.map.tile import MappedTile
from vicinal.report.content import MapReport
from vicinal.report.write import write_report

if TYPE_CHECKING:
    from vicinal.jobs.map.parcels import ParcelLayer
    from vicinal.mapping.learning import Learned


class Origin(NamedTuple):
    inputs: list[str]  # every file that was read, none of which an output may replace
    facts: dict[str, str]  # for the report


class _Outcome(NamedTuple):
    report: MapReport
    parcels: Any


class MapResult:
    """A model bound to an image. The map is computed, a tile at a time, by `save`, `read` or `to_xarray`.

    Attributes
    ----------
    model : MapModel
        With the classes' codes and names in `model.legend`.
    notes : list of str
        One sentence for each thing that was repaired, skipped or assumed.
    """

    def __init__(
        self,
        model: MapModel,
        notes: list[str],
        stream: TileStream,
        learned: "Learned | None",
        parcels: "ParcelLayer | None",
        origin: Origin,
    ) -> None:
        self.model, self.notes = model, notes
        self._stream, self._learned, self._parcels, self._origin = stream, learned, parcels, origin
        self._outcome: _Outcome | None = None

    @property
    def unseen(self) -> HeldOut | None:
        """The `.error` and `.interval` on unseen polygons; None from a saved model, or if none could be held out."""
        return self._validation.get("held_out")

    @property
    def report(self) -> MapReport:
        """The content of report.json. Unless the map has been saved, this computes it."""
        return (self._outcome or self._run()).report

    @property
    def parcels(self) -> Any:
        """The GeoDataFrame of parcels.gpkg, if parcels were given. Unless the map has been saved, this computes it."""
        return self._parcels and (self._outcome or self._run()).parcels

    def read(self) -> Layers:
        """The whole map as NumPy arrays."""
        return read_layers(self._stream, self.model.legend)

    def to_xarray(self) -> Any:
        """A lazy, georeferenced Dataset of `map`, `confidence` and, if asked for, `probabilities`."""
        return lazy_layers(self._stream, self.model.legend)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False, progress: bool = False) -> None:
        """Write the rasters, the model and the reports, all of them or none. `progress` shows a bar on stderr."""
        names = files.output_names(self._stream.mapper.probabilities, self._parcels is not None)
        with staged_output(folder, overwrite, self._origin.inputs, names) as stage:
            self.write_into(stage, progress)

    def write_into(self, stage: Path, progress: bool = False) -> None:
        """As `save`, but straight into an existing folder, for callers that stage their own output."""
        grid, probabilities = self._stream.scene.grid, self._stream.mapper.probabilities
        with gdal_settings(), files.tile_writer(stage, grid, self.model.legend, probabilities) as write:
            report, parcels = self._run(write, progress)
        if parcels is not None:
            from vicinal.io.vectors import write_frame

            write_frame(parcels, stage / files.PARCELS)
        persistence.save(self.model, stage / files.MODEL)
        write_report(report, stage)

    def __repr__(self) -> str:
        height, width = self._stream.scene.grid.shape
        return f"<MapResult of {self._stream.scene.name}: {height} x {width} pixels, {len(self.model.legend)} classes>"

    @cached_property
    def _validation(self) -> dict[str, Any]:
        if self._learned is None:
            return {}
        from vicinal.jobs.map.validation import validate

        return validate(self._learned, self.model.grid.shape)._asdict()

    def _run(self, write: Callable[[MappedTile], None] | None = None, progress: bool = False) -> _Outcome:
        stream, legend = self._stream, self.model.legend
        summary, parcel_sums = Summary(stream, len(legend)), []
        with stream.tiles(self._parcels.by_tile(*stream.windows[0][2:]) if self._parcels else {}) as tiles:
            for tile in _with_bar(tiles, len(stream.windows)) if progress else tiles:
                if write:
                    write(tile)
                summary.add(tile)
                if tile.parcel_sums:
                    parcel_sums.append(tile.parcel_sums)
        fields, frame = summary.report_fields() | self._validation, None
        if self._parcels:
            classifier, notes = stream.mapper.classifier, list(self.notes)
            frame, fields["parcels"] = self._parcels.decide(parcel_sums, classifier, legend, self._learned, notes)
            self.notes = list(dict.fromkeys(notes))
        facts, scene = self._origin.facts | self._settings(), stream.scene
        report = MapReport(
            legend=legend, notes=self.notes, source=scene.name, facts=facts, band_names=scene.band_names, **fields
        )
        self._outcome = _Outcome(report, frame)
        return self._outcome

    def _settings(self) -> dict[str, str]:
        classifier, scene = self.model.classifier, self._stream.scene
        priors = zip(self.model.legend.names, classifier.priors, strict=True)
        return {
            "Image": "{:,} rows, {:,} columns, {:,} bands".format(*scene.grid.shape, len(scene.band_names)),
            "Rule": "each pixel alone" if classifier.pixelwise else "each pixel with its neighbours",
            "Priors": ", ".join(f"{name} {prior:.2g}" for name, prior in priors),
            "Decision": "most probable class" if classifier.costs is None else "least expected cost",
        }


def _with_bar(tiles: Iterable[MappedTile], count: int) -> Iterator[MappedTile]:
    from tqdm import tqdm

    yield from tqdm(tiles, "Mapping", count, leave=False, unit="tile")
