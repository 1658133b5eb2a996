"""The groups that a column of ids makes of a table's rows."""

from typing import NamedTuple

import numpy as np

from vicinal.errors import InputError
from vicinal.io.labels import UNLABELLED, Legend
from vicinal.io.table import Table
from vicinal.messages import listing

_NO_ID = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", "null")


class Groups(NamedTuple):
    """Groups are numbered in order of appearance."""

    column: str
    names: np.ndarray  # (groups,)
    of_rows: np.ndarray  # (rows,)

    @classmethod
    def read(cls, table: Table, column: str, notes: list[str]) -> "Groups":
        """A row with no id is a group by itself."""
        names, of_rows = table.distinct(column)
        if len(alone := np.flatnonzero(np.isin(names, _NO_ID)[of_rows])):
            notes.append(f"In {table.name}, rows with no {column} are groups by themselves: {table.name_rows(alone)}.")
            names = np.append(names, [f"row {row}" for row in table.rows[alone]])
            of_rows[alone] = np.arange(len(names) - len(alone), len(names))
            used, of_rows = np.unique(of_rows, return_inverse=True)
            names = names[used]
        return cls(column, names, of_rows)

    def labels(self, row_labels: np.ndarray, legend: Legend, table: Table, notes: list[str]) -> np.ndarray:
        """Each group's class, refusing a group with several."""
        labels = np.full(len(self.names), UNLABELLED)
        np.maximum.at(labels, self.of_rows, row_labels)
        differs = row_labels != labels[self.of_rows]
        if len(mixed := np.unique(self.of_rows[differs & (row_labels != UNLABELLED)])):
            members = (self.of_rows == mixed[0]) & (row_labels != UNLABELLED)
            found = [
                f"{legend.names[label]} in {table.name_rows(np.flatnonzero(members & (row_labels == label)), 3)}"
                for label in np.unique(row_labels[members])[:3]
            ]
            others = f", as do {listing(self.names[mixed[1:]], 3)}" if len(mixed) > 1 else ""
            raise InputError(
                f"The {self.column} '{self.names[mixed[0]]}' has several labels ({'; '.join(found)}){others}; "
                "a group must have one class, so correct the labels or split the group."
            )
        if differs.any():
            partly = listing(self.names[np.unique(self.of_rows[differs])])
            notes.append(f"Unlabelled rows of labelled groups were not trained on, but share their decision: {partly}.")
        return labels
