"""A table with the values that a model reads from it."""

from typing import NamedTuple

import numpy as np

from vicinal.io.table import Table
from vicinal.jobs.classify.columns import Columns, note_missing


class Rows(NamedTuple):
    table: Table
    values: np.ndarray  # (rows, columns), after logarithms; NaN where missing

    @classmethod
    def read(cls, table: Table, columns: Columns, notes: list[str]) -> "Rows":
        values = columns.read(table, notes)
        note_missing(table, columns.names, values, notes)
        return cls(table, columns.transform(values, table.rows))
