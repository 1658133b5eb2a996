"""Neighbours listed in a GAL file, whose sites are matched to rows by id."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from vicinal.car.graph import clean_weights
from vicinal.errors import InputError
from vicinal.io.gal import Gal
from vicinal.io.table import Table
from vicinal.io.table_places import Places, crs_of, places_in_columns, places_of_shapes, shapes_of
from vicinal.jobs.classify.options import Rule
from vicinal.jobs.classify.rows import Rows
from vicinal.jobs.classify.spatial import Graph, Located
from vicinal.messages import listing


@dataclass(frozen=True)
class Listed:
    """Every row is one of the graph's sites."""

    id: str | None  # the column of ids; None if the sites are the rows in order
    ids: list[str]  # (sites,)
    xy: list[str]  # columns of coordinates, for the report

    rule = Rule("gal")

    @classmethod
    def build(
        cls, gal: Gal, column: str | None, xy: list[str], rows: Rows, training: np.ndarray, notes: list[str]
    ) -> Graph:
        """`column` is from `id_column`. Sites that are no row stay in the graph, unobserved."""
        built, links = cls(column, gal.ids, xy), gal.links
        if column is None:
            order = np.array([int(site) for site in gal.ids])
            links = sparse.coo_array(
                (links.data, tuple(order[ends] - order.min() for ends in links.coords)), links.shape
            )
            built = cls(None, sorted(gal.ids, key=int), xy)
        sites, _, places = built.locate(*rows, notes)
        if len(absent := np.setdiff1d(np.arange(len(gal.ids)), sites)):
            named = listing(np.array(gal.ids)[absent])
            notes.append(f"Sites of {gal.name} with no row in {rows.table.name} were kept as unlabelled: {named}.")
        return Graph(built, links, built.ids, sites[training], places)

    def locate(self, table: Table, values: np.ndarray, notes: list[str]) -> Located:
        if self.id is None and len(table) != len(self.ids):
            raise InputError(
                f"The graph's {len(self.ids):,} sites were matched to rows by their order, but {table.name} has "
                f"{len(table):,} rows; train with --id."
            )
        sites = np.arange(len(table)) if self.id is None else self._sites(table, table.require(self.id, "of site ids"))
        return Located(sites, sparse.csr_array((len(table), len(self.ids))), self._places(table, notes))

    def matches(self, gal: Gal, graph: sparse.csr_array) -> bool:
        """Whether the file lists the same sites and links as this neighbourhood's graph."""
        sites = _positions(np.array(gal.ids), self.ids)
        if len(sites) != len(self.ids) or (sites < 0).any():
            return False
        return not (clean_weights(gal.links, []) != graph[sites][:, sites].sign()).nnz

    def _sites(self, table: Table, column: str) -> np.ndarray:
        texts, rows = table.distinct(column)
        if len(texts) < len(table):
            twice = np.bincount(rows).argmax()
            where = table.name_rows(np.flatnonzero(rows == twice))
            raise InputError(f"In {table.name}, {where} have the same {column}, '{texts[twice]}'; ids must differ.")
        sites = _positions(texts, self.ids)
        if (sites < 0).any():
            raise InputError(
                f"The graph has no site for {column} {listing(map(repr, texts[sites < 0]))} of {table.name}; its ids "
                f"are {listing(self.ids, 3)}, so add the sites or name the right column with --id."
            )
        return sites[rows]

    def _places(self, table: Table, notes: list[str]) -> Places | None:
        if self.xy and all(map(table.find, self.xy)):
            return places_in_columns(table, self.xy, notes)
        return (
            None if not table.has_geometries else places_of_shapes(shapes_of(table, crs_of(table), []), crs_of(table))
        )


def _positions(texts: np.ndarray, ids: list[str]) -> np.ndarray:
    """Each text's position among the ids, or -1. R writes the id 100000 as 1e+05, and a spreadsheet 7 as 7.0."""
    position = {_plain(site): index for index, site in enumerate(ids)}
    return np.array([position.get(_plain(text), -1) for text in texts])


def _plain(site: str) -> str:
    digits, exponent, zeros = site.partition("e+")
    return digits + "0" * int(zeros) if exponent and (digits + zeros).isdecimal() else site.removesuffix(".0")


def id_column(gal: Gal, table: Table, notes: list[str]) -> str | None:
    """The column that the file names, or else the one that holds its ids, or None if they are row numbers."""
    if gal.id_column is not None:
        return table.require(gal.id_column, f"which {gal.name} names for its ids; choose another with --id")
    distinct = {name: table.distinct(name)[0] for name in table.columns}
    positions = {name: _positions(texts, gal.ids) for name, texts in distinct.items() if len(texts) == len(table)}
    holding = [name for name, sites in positions.items() if (sites >= 0).all()]
    in_order = [name for name in holding if np.array_equal(positions[name], np.arange(len(gal.ids)))]
    if in_order or len(holding) == 1:
        column = (in_order or holding)[0]
        notes.append(f"{gal.name} names no id column, so its ids were matched to '{column}'; --id chooses another.")
        return column
    if not holding and any(set(gal.ids) == set(map(str, range(first, first + len(table)))) for first in (0, 1)):
        notes.append(f"{gal.name} names no id column, so its ids were taken as the row numbers of {table.name}.")
        return None
    candidates = f", perhaps one of {listing(holding)}" if holding else ""
    raise InputError(
        f"{gal.name} does not say which column of {table.name} holds its ids; name it with --id{candidates}."
    )
