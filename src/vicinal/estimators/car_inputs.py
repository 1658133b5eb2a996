"""CARClassifier's graph, sites and regressors, as the arrays that `vicinal.car` takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from vicinal.car.graph import clean_weights
from vicinal.car.model import Design, as_columns, as_sites, independent_columns
from vicinal.car.targets import Attached, LeftOut, Targets, Unlabelled
from vicinal.errors import InputError


def read_graph(graph: Any, notes: list[str]) -> tuple[sparse.csr_array, list[Any] | None]:
    """Clean weights, and the ids of their rows if the graph is libpysal's."""
    ids = None
    if hasattr(graph, "unique_ids"):  # libpysal.graph.Graph
        graph, ids = graph.sparse, graph.unique_ids.tolist()
    elif hasattr(graph, "id_order"):  # libpysal.weights.W and WSP
        graph, ids = graph.sparse, None if graph.id_order is None else list(graph.id_order)
    return clean_weights(graph, notes, ids), ids


def lacks_constant(regressors: Any, rows: int) -> bool:
    """Whether a constant is no combination of the regressors."""
    if regressors is None:
        return True
    return bool(independent_columns(np.hstack([as_columns("regressors", regressors, rows), np.ones((rows, 1))]))[-1])


@dataclass
class Layout:
    """How a fitted model reads the `sites` and `regressors` of each call."""

    site_count: int | None  # None with no graph
    ids: list[Any] | None
    adds_constant: bool

    def positions(self, sites: Any, rows: int | None) -> np.ndarray:
        """Each row's position in the graph. `rows` is how many there must be, if that is known."""
        if self.site_count is None:
            return np.arange(rows or 0)
        if sites is None:
            raise InputError(
                "The model has a graph, so it needs sites=, each row's node; cross_val_score and GridSearchCV "
                "pass them on only with sklearn.set_config(enable_metadata_routing=True)."
            )
        sites = np.asarray(sites)
        if sites.ndim != 1 or rows not in (None, len(sites)):
            raise InputError(f"There must be one site for each row of X, but the sites have shape {sites.shape}.")
        if self.ids is None or (sites.dtype.kind in "iu" and self._integers_are_positions):
            return as_sites(sites, self.site_count)
        try:
            return np.array([self._places[site] for site in sites.tolist()], np.intp)
        except KeyError as error:
            raise InputError(f"Site {error} is not an id of the graph, whose ids begin {self.ids[:3]}.") from None

    def regressors(self, regressors: Any, rows: int) -> np.ndarray:
        """The paper's x(s), (rows, q)."""
        given = np.empty((rows, 0)) if regressors is None else as_columns("regressors", regressors, rows)
        return np.hstack([np.ones((rows, int(self.adds_constant))), given])

    def targets(
        self, design: Design, rows: int | None, sites: Any, attachments: Any, regressors: Any
    ) -> tuple[int, list[tuple[np.ndarray, Targets]]]:
        """The number of rows of a call, and each kind of target among them with its rows."""
        if attachments is not None and (sites is not None or self.site_count is None):
            raise InputError("Attachments need a graph and take the place of sites; give one or the other.")
        if attachments is None and self.site_count is not None:
            sites = self.positions(sites, rows)
            x = self._matching(design, regressors, len(sites))
            return len(sites), list(_in_graph(design, sites, x))
        if attachments is None:
            rows = rows or (1 if regressors is None else len(regressors))
            attachments = sparse.csr_array((rows, design.size))
        count = np.shape(attachments)[0]
        if rows not in (None, count):
            raise InputError(f"X has {rows:,} rows, but the attachments have {count:,}.")
        return count, [(np.arange(count), Attached(design, attachments, self._matching(design, regressors, count)))]

    def _matching(self, design: Design, regressors: Any, rows: int) -> np.ndarray:
        x, added = self.regressors(regressors, rows), self.adds_constant
        if x.shape[1] != (wanted := design.regressors.shape[1]):
            raise InputError(f"The model was fitted with {wanted - added} regressors, not {x.shape[1] - added}.")
        return x

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {name: position for position, name in enumerate(self.ids or ())}

    @cached_property
    def _integers_are_positions(self) -> bool:
        """True unless an integer could also be read as the id of another site, as 7 for "7"."""
        return all(
            str(name) == str(position) or (isinstance(name, str) and not name.isdigit())
            for position, name in enumerate(self.ids or ())
        )


def _in_graph(design: Design, sites: np.ndarray, x: np.ndarray) -> Iterator[tuple[np.ndarray, Targets]]:
    training_row = np.full(design.weights.shape[0], -1)
    training_row[design.sites] = np.arange(design.size)
    found = training_row[sites]
    if (new := np.flatnonzero(found < 0)).size:
        yield new, Unlabelled(design, sites[new], x[new])
    if (trained := np.flatnonzero(found >= 0)).size:
        yield trained, LeftOut(design, found[trained], x[trained])
