"""Pieces that several kinds of page share."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from vicinal.assessment.confusion import producers_accuracy, ratio, users_accuracy
from vicinal.io.labels import Legend
from vicinal.io.palette import class_colours
from vicinal.report.blocks import Cell, Key, Matrix, Table
from vicinal.report.content import Areas
from vicinal.report.pictures import BLANK
from vicinal.report.wording import UNKNOWN, decimals_for, fixed, percent

UNOBSERVED = Cell("Not observed", BLANK)

Column = Sequence[Cell | str]


def class_cells(legend: Legend) -> list[Cell]:
    """Each class's name with its colour on the map."""
    return list(map(Cell, legend.names, class_colours(legend.names)))


def map_key(legend: Legend, areas: Areas) -> Key:
    return Key([*class_cells(legend), *([UNOBSERVED] if areas.unobserved_pixels else [])])


def table(columns: Mapping[str, Column], text_columns: int = 1) -> Table:
    return Table(list(columns), list(zip(*columns.values(), strict=True)), text_columns)


def numbers(values: Iterable[float]) -> list[str]:
    """A column, with the same decimals all the way down."""
    values = list(values)
    decimals = decimals_for(values)
    return [fixed(value, decimals) for value in values]


def bars(shares: Iterable[float]) -> list[Cell]:
    return [Cell(percent(share), share=float(np.nan_to_num(share))) for share in shares]


def accuracy_columns(confusion: np.ndarray) -> dict[str, Column]:
    # A class that the reference lacks could only ever be predicted wrongly.
    users = np.where(confusion.any(axis=1), users_accuracy(confusion), np.nan)
    return {"Producer’s accuracy": bars(producers_accuracy(confusion)), "User’s accuracy": bars(users)}


def area_table(legend: Legend, areas: Areas) -> Table:
    pixels = np.append(areas.pixels, areas.unobserved_pixels)
    sizes = areas.pixels if areas.hectares is None else areas.hectares
    columns: dict[str, Column] = {
        "Class": [*class_cells(legend), UNOBSERVED],
        "Code": [*map(str, legend.codes), UNKNOWN],
        "Pixels": numbers(pixels),
    }
    if legend.names == tuple(map(str, legend.codes)):
        del columns["Code"]
    if areas.hectares is not None:
        columns["Hectares"] = numbers([*areas.hectares, areas.unobserved_hectares or 0])
    return table(columns | {"Share of observed": [*bars(ratio(sizes, sizes.sum())), UNKNOWN]})


def confusion_block(
    legend: Legend,
    confusion: np.ndarray,
    row_axis: str,
    column_axis: str,
    spell: Callable[[float], str] = "{:,.0f}".format,
) -> Matrix:
    """Each cell is shaded by its share of the row."""
    totals = confusion.sum(axis=1)
    shares = np.nan_to_num(ratio(confusion, totals[:, None]))
    rows = [
        [Cell(spell(count) if count else "", share=share) for count, share in zip(*row, strict=True)]
        for row in zip(confusion.tolist(), shares.tolist(), strict=True)
    ]
    column_totals = [*map(spell, confusion.sum(axis=0)), spell(totals.sum())]
    return Matrix(row_axis, column_axis, class_cells(legend), rows, [*map(spell, totals)], column_totals)
