"""Pieces that several kinds of page share."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from vicinal.assessment.confusion import ratio
from vicinal.io.labels import Legend
from vicinal.io.palette import class_colours
from vicinal.report.blocks import Block, Bullets, Cell, Facts, Matrix, Section, Table
from vicinal.report.content import Areas, Report
from vicinal.report.pictures import BLANK
from vicinal.report.wording import UNKNOWN, number, percent

NOTES_SHOWN = 12
UNOBSERVED = Cell("Not observed", BLANK)

Column = Sequence[Cell | str]


def class_cells(legend: Legend) -> list[Cell]:
    """Each class's name with its colour on the map."""
    return list(map(Cell, legend.names, class_colours(legend.names)))


def table(columns: Mapping[str, Column], text_columns: int = 1) -> Table:
    return Table(list(columns), list(zip(*columns.values(), strict=True)), text_columns)


def numbers(values: Iterable[float]) -> list[str]:
    return [number(value) for value in values]


def bars(shares: Iterable[float]) -> list[Cell]:
    return [Cell(percent(share), share=float(np.nan_to_num(share))) for share in shares]


def area_table(legend: Legend, areas: Areas) -> Table:
    pixels = np.append(areas.pixels, areas.unobserved_pixels)
    sizes = areas.pixels if areas.hectares is None else areas.hectares
    columns: dict[str, Column] = {
        "Class": [*class_cells(legend), UNOBSERVED],
        "Code": [*map(str, legend.codes), UNKNOWN],
        "Pixels": numbers(pixels),
    }
    if areas.hectares is not None:
        columns["Hectares"] = numbers([*areas.hectares, areas.unobserved_hectares or 0])
    return table(columns | {"Share of observed": [*bars(ratio(sizes, sizes.sum())), UNKNOWN]})


def confusion_block(legend: Legend, confusion: np.ndarray, row_axis: str, column_axis: str) -> Matrix:
    """Counts, shaded by their share of the row."""
    shares = np.nan_to_num(ratio(confusion, confusion.sum(axis=1, keepdims=True)))
    rows = [
        [Cell(f"{count:,.0f}" if count else "", share=share) for count, share in zip(*row, strict=True)]
        for row in zip(confusion.tolist(), shares.tolist(), strict=True)
    ]
    return Matrix(row_axis, column_axis, class_cells(legend), rows)


def closing_sections(report: Report) -> list[Section]:
    notes: list[Block] = [Bullets(report.notes[:NOTES_SHOWN])] if report.notes else []
    if rest := report.notes[NOTES_SHOWN:]:
        notes.append(Bullets(rest, folded=f"{len(rest):,} more"))
    return [
        Section("What was repaired, skipped or assumed", notes),
        Section("How this was made", [Facts(list(report.facts.items()))] if report.facts else []),
    ]
