"""Neighbours by distance or by touching: the training graph, and where later rows join it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from vicinal.errors import InputError
from vicinal.io.graphs import links_within, nearest_links, touching_links
from vicinal.io.table import Table
from vicinal.io.table_places import Places, crs_of, places_in_columns, places_of_shapes, shapes_of
from vicinal.jobs.classify.options import Rule
from vicinal.jobs.classify.rows import Rows
from vicinal.limits import check_limit


class Located(NamedTuple):
    """Where a table's rows lie in a model's graph."""

    sites: np.ndarray  # (rows,) -1 for a row that is no site of the graph
    attachments: sparse.csr_array  # (rows, sites) the links of those rows to training sites
    places: Places | None


class Graph(NamedTuple):
    """What a neighbourhood makes of the training table."""

    neighbourhood: Any
    links: Any  # (sites, sites), sparse
    names: list[str]  # (sites,) for notes
    sites: np.ndarray  # of the training rows
    places: Places | None  # of all the table's rows


class Geometry(NamedTuple):
    """A table's rows in space."""

    places: Places
    linked_by: np.ndarray  # points or shapes
    keys: np.ndarray  # the same for two rows only if they have the same place and values

    @property
    def placed(self) -> np.ndarray:
        return ~np.isnan(self.places.xy[:, 0])


@dataclass(frozen=True)
class Spatial:
    """A row with a site's place and values is that site. Any other is attached by itself to the training sites."""

    kind: str
    amount: float
    xy: list[str]  # columns of coordinates; a table that lacks them is placed by its geometries
    crs: str | None
    keys: np.ndarray  # (sites,)
    anchors: np.ndarray  # the training sites that have a place
    anchor_places: np.ndarray  # their points, or the bytes of a collection of their shapes, as well-known binary

    @property
    def rule(self) -> Rule:
        return Rule(self.kind, self.amount)

    @classmethod
    def build(cls, rule: Rule, xy: list[str], tables: list[Rows], training: np.ndarray, notes: list[str]) -> "Graph":
        """From tables, the first of which has the `training` rows.

        Touching shapes all become sites, since unlabelled ones pass dependence on; by distance only training rows do.
        """
        if rule.by_touch and xy:
            raise InputError(f"--neighbours {rule} needs polygons, not --xy; use knn:6 or a distance with points.")
        site_count = sum(len(rows.table) for rows in tables) if rule.by_touch else len(training)
        check_limit("sites", site_count, "split the table into regions")
        nothing = np.empty(0)
        blank = cls(*rule, xy, crs_of(tables[0].table), nothing, nothing, nothing)
        own = blank._geometry(*tables[0], notes)
        anchors = training[own.placed[training]]
        if len(anchors) < 2:
            raise InputError(f"Fewer than two labelled rows of {tables[0].table.name} have a place.")
        if not rule.by_touch:
            anchor_sites = np.searchsorted(training, anchors)
            spread = _spread(anchor_sites, len(training))
            graph = spread.T @ blank._links(own.linked_by[anchors]) @ spread
            built = replace(blank, keys=own.keys[training], anchors=anchor_sites, anchor_places=own.linked_by[anchors])
            return Graph(built, graph, _names(tables[0].table, training), np.arange(len(training)), own.places)
        import shapely

        if (shapely.get_dimensions(own.linked_by) <= 0).all():
            raise InputError(f"--neighbours {rule} needs polygons, but these are points; use knn:6 or a distance.")
        keys, shapes, names = own.keys, own.linked_by, _names(tables[0].table, np.arange(len(own.keys)))
        for table, values in tables[1:]:
            other = blank._geometry(table, values, notes)
            new = ~np.isin(other.keys, keys)
            keys, shapes = np.append(keys, other.keys[new]), np.append(shapes, other.linked_by[new])
            names += [f"{name} of {table.name}" for name in _names(table, new)]
        stored = np.frombuffer(shapely.to_wkb(shapely.geometrycollections(shapes[anchors])), np.uint8)
        built = replace(blank, keys=keys, anchors=anchors, anchor_places=stored)
        return Graph(built, blank._links(shapes), names, training, own.places)

    def locate(self, table: Table, values: np.ndarray, notes: list[str]) -> Located:
        geometry = self._geometry(table, values, notes)
        known, first = np.unique(self.keys, return_index=True)
        nearest = np.searchsorted(known, geometry.keys).clip(max=len(known) - 1)
        sites = np.where(known[nearest] == geometry.keys, first[nearest], -1)
        attachments = sparse.csr_array((len(table), len(self.keys)))
        if len(new := np.flatnonzero((sites < 0) & geometry.placed)):
            links = self._links(self._anchor_places(), geometry.linked_by[new])
            attachments = sparse.csr_array(_spread(new, len(table)).T @ links @ _spread(self.anchors, len(self.keys)))
        if len(alone := np.flatnonzero((sites < 0) & (np.diff(attachments.indptr) == 0))):
            where = f"In {table.name}, islands with no labelled neighbour were predicted from their own values"
            notes.append(f"{where}: {table.name_rows(alone)}.")
        return Located(sites, attachments, geometry.places)

    def _anchor_places(self) -> np.ndarray:
        if not self.rule.by_touch:
            return self.anchor_places
        import shapely

        return shapely.get_parts(shapely.from_wkb(self.anchor_places.tobytes()))

    def _geometry(self, table: Table, values: np.ndarray, notes: list[str]) -> Geometry:
        in_columns = self.xy and (all(map(table.find, self.xy)) or not table.has_geometries)
        shapes = None if in_columns else shapes_of(table, self.crs, notes)
        places = places_in_columns(table, self.xy, notes) if shapes is None else places_of_shapes(shapes, self.crs)
        if len(nowhere := np.flatnonzero(np.isnan(places.xy[:, 0]))):
            notes.append(f"In {table.name}, there is no geometry or coordinate in {table.name_rows(nowhere)}.")
        if shapes is None:
            return Geometry(places, places.points(), _fingerprints(places.xy, values))
        import shapely

        keys = _fingerprints(shapely.bounds(shapes), values)
        return Geometry(places, shapes if self.rule.by_touch else places.points(), keys)

    def _links(self, sites: np.ndarray, targets: np.ndarray | None = None) -> sparse.csr_array:
        if self.rule.by_touch:
            return touching_links(sites, self.kind == "rook", targets)
        if targets is not None and targets.shape[1] != sites.shape[1]:
            raise InputError("Only one of the training sites and the new rows has coordinates in degrees.")
        if self.kind == "knn":
            return nearest_links(sites, int(self.amount), targets)
        return links_within(sites, self.amount, targets)


def _names(table: Table, rows: np.ndarray) -> list[str]:
    return [f"row {row}" for row in table.rows[rows].tolist()]


def _spread(positions: np.ndarray, count: int) -> Any:
    """The matrix that moves columns to these positions among `count`."""
    return sparse.eye_array(count, format="csr")[positions]


def _fingerprints(*blocks: np.ndarray) -> np.ndarray:
    """A hash of each row's bits that no library's update can change."""
    keys = np.zeros(len(blocks[0]), np.uint64)
    for column in (column for block in blocks for column in block.T):
        keys = (keys ^ np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys
