"""The page of `vicinal assess`."""

from collections.abc import Callable, Iterator

import numpy as np

from vicinal.assessment.confusion import producers_accuracy, users_accuracy
from vicinal.assessment.stratified import Estimate, Stratified
from vicinal.report.blocks import Block, Key, Row, Section, Text
from vicinal.report.content import AssessReport
from vicinal.report.pictures import indexed
from vicinal.report.sections.common import (
    UNOBSERVED,
    Column,
    area_table,
    bars,
    class_cells,
    confusion_block,
    numbers,
    table,
)
from vicinal.report.wording import number, percent


def assess_sections(report: AssessReport) -> Iterator[Section]:
    classes = class_cells(report.legend)
    if report.drawn is not None:
        yield _sample_section(report, report.drawn)
    if report.stratified:
        yield from _stratified_sections(report, report.stratified)
    elif report.confusion is not None:
        yield _agreement_section(report, report.confusion)
    if report.confusion is not None:
        matrix = confusion_block(report.legend, report.confusion, "Reference", "Mapped as")
        caption = Text(f"Reference {report.unit}s, shaded by their share of the row. The diagonal is right.", "aside")
        yield Section("Confusion matrix", [matrix, caption])
    key = Key([*classes, UNOBSERVED] if report.areas.unobserved_pixels else classes)
    yield Section("The map", [Row([indexed("Map", report.preview, classes, with_key=False)], "alone"), key])
    yield Section("Class areas (pixel counts)", [area_table(report.legend, report.areas)])


def _sample_section(report: AssessReport, drawn: np.ndarray) -> Section:
    text = (
        "Points were drawn at random within each class of the map, with extra points for rare classes. Give each its "
        "true class from better evidence than the map, without looking at the map. Do not move, add or drop points. "
        "Then run “vicinal assess” again with the labelled file as --reference."
    )
    return Section("The sample", [Text(text), table({"Class": class_cells(report.legend), "Points": numbers(drawn)})])


def _agreement_section(report: AssessReport, confusion: np.ndarray) -> Section:
    caution = (
        "The reference was not treated as a probability sample, so these figures describe the reference data, not the "
        "whole map. For the map’s own accuracy and corrected areas, draw a sample with “vicinal assess --draw”."
    )
    columns: dict[str, Column] = {
        "Class": class_cells(report.legend),
        f"Reference {report.unit}s": numbers(confusion.sum(axis=1)),
        "Producer’s accuracy": bars(producers_accuracy(confusion)),
        "User’s accuracy": bars(users_accuracy(confusion)),
    }
    return Section("Agreement by class", [Text(caution, "caution"), table(columns), _DEFINITIONS])


def _stratified_sections(report: AssessReport, estimates: Stratified) -> Iterator[Section]:
    classes, hectares = class_cells(report.legend), report.areas.hectares
    unit, mapped = ("pixels", report.areas.pixels) if hectares is None else ("ha", hectares)
    method = (
        "Estimates are stratified by map class (Olofsson et al. 2014), and ± gives a 95% interval. They hold if the "
        "reference is a random sample within each class of the map. Report the estimated areas, not the pixel counts."
    )
    areas = {f"Pixel count ({unit})": numbers(mapped), f"Estimated area ({unit})": _margins(estimates.areas, number)}
    yield Section("Estimated class areas", [Text(method), table({"Class": classes, **areas})])
    accuracies = {
        "Producer’s accuracy": _margins(estimates.producers, percent),
        "User’s accuracy": _margins(estimates.users, percent),
    }
    blocks: list[Block] = [table({"Class": classes, **accuracies}), _DEFINITIONS]
    if not (estimates.users.margin[mapped > 0] > 0).all():
        caution = (
            "Where no ± is shown, the sample was too small or too uniform to show a spread. That is not certainty."
        )
        blocks.append(Text(caution, "caution"))
    yield Section("Accuracy by class", blocks)


def _margins(estimate: Estimate, spell: Callable[[float], str]) -> list[str]:
    pairs = zip(estimate.value, estimate.margin, strict=True)
    return [spell(value) + (f" ± {spell(margin)}" if margin > 0 else "") for value, margin in pairs]


_DEFINITIONS = Text(
    "Producer’s accuracy is the share of a class that the map found. User’s accuracy is the share of what the map "
    "calls that class that really is.",
    "aside",
)
