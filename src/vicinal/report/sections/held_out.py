"""Held-out accuracy, for maps and tables alike.

`unit` is what was held out (polygon, group, site or row) and `item` is what was classified (pixel, row or site).
"""

from collections.abc import Iterator, Sequence

import numpy as np

from vicinal.assessment.held_out import SUSPECT_PROBABILITY, HeldOut
from vicinal.io.labels import Legend
from vicinal.report.blocks import Block, Card, Section, Text
from vicinal.report.sections.common import Column, accuracy_columns, class_cells, confusion_block, numbers, table
from vicinal.report.wording import accuracy_interval, accuracy_title, counted, listed, percent

SUSPECTS_SHOWN = 15


def accuracy_cards(held_out: HeldOut | None, naive_error: float | None, unit: str, item: str) -> list[Card]:
    if held_out is None:
        return []
    cards = [Card(percent(1 - held_out.error), accuracy_title(unit), accuracy_interval(held_out.interval))]
    if naive_error is not None:
        label = f"{item.capitalize()}-wise cross-validation would have claimed this"
        cards.append(Card(percent(1 - naive_error), label, f"It tests on {unit}s that it has trained on"))
    return [*cards, Card(percent(1 - held_out.base_rate_error), "Base rate", "Always answering the commonest class")]


def accuracy_section(legend: Legend, held_out: HeldOut, unit: str, item: str, method: Text) -> Section:
    """`method` opens the section, and says how the figure was measured and what it does not mean."""
    blocks: list[Block] = [method, *_cautions(legend, held_out, unit, item)]
    verb = "mapped" if item == "pixel" else "predicted"
    blocks += [
        table(_class_columns(legend, held_out, unit, item)),
        Text(
            f"Producer’s accuracy (recall) is the share of a class’s {item}s that were found. User’s accuracy "
            f"(precision) is the share of the {item}s {verb} as that class that really belong to it.",
            "aside",
        ),
        Text(_group_count(held_out, unit, item) + _commonest_mistake(legend, held_out.confusion, item, verb)),
        confusion_block(legend, held_out.confusion, "Reference: your label", f"{verb.capitalize()} as"),
        Text(f"Held-out {item}s, shaded by their share of the row. The diagonal is right.", "aside"),
    ]
    return Section(accuracy_title(unit), blocks)


def suspects_section(legend: Legend, held_out: HeldOut, names: Sequence[str], unit: str, item: str) -> Section:
    groups, classes = held_out.groups, class_cells(legend)
    title = f"{unit.capitalize()}s that look mislabelled"
    rule = f"given to one other class with a probability of {SUSPECT_PROBABILITY:.0%} or more when held out"
    suspects = groups.suspects()
    if len(suspects) == 0:
        return Section(title, [Text(f"None: no {unit} was {rule}.")])
    shown = suspects[:SUSPECTS_SHOWN]
    columns: dict[str, Column] = {
        unit.capitalize(): [names[group] for group in groups.ids[shown]],
        "Your label": [classes[label] for label in groups.truth[shown]],
        "Looks like": [classes[rival] for rival in groups.rivals[shown]],
        "Probability": [percent(probability) for probability in groups.rival_probabilities[shown]],
    }
    if unit != item:
        columns[f"{item.capitalize()}s"] = numbers(groups.sizes[shown])
    text = f"{counted(len(suspects), unit)} of {len(groups.ids):,} {'was' if len(suspects) == 1 else 'were'} {rule}."
    if unit == item:
        confidence, _, share = held_out.reliability
        by_chance = len(groups.ids) * (share * (1 - confidence))[confidence >= SUSPECT_PROBABILITY].sum()
        text += f" The model itself expects about {by_chance:,.0f} such misses even if every label is right."
    text += (
        " Check the label against the evidence. If it is right, keep it and label more like it: deleting hard cases "
        "only flatters the accuracy."
    )
    if len(shown) < len(suspects):
        text += f" These are the surest {len(shown)}; report.json has them all."
    return Section(title, [Text(text), table(columns, text_columns=3)])


def _cautions(legend: Legend, held_out: HeldOut, unit: str, item: str) -> Iterator[Text]:
    if len(held_out.not_validated):
        names = listed([legend.names[position] for position in held_out.not_validated])
        yield Text(f"Not validated: {names}. A class needs two or more {unit}s to be tested.", "caution")
    if held_out.confusion.trace() <= held_out.confusion.sum(axis=1).max():
        yield Text("The model did no better than always answering the commonest class.", "caution")
    sizes = np.sort(held_out.groups.sizes)[::-1]
    largest = int(np.searchsorted(sizes.cumsum(), sizes.sum() / 2)) + 1
    if largest <= len(sizes) / 8:
        yield Text(
            f"Half the tested {item}s or more lie in just {counted(largest, unit)}, which widens the interval. "
            f"Counting every {unit} equally, the accuracy is {percent(1 - held_out.groups.errors.mean())}.",
            "caution",
        )


def _class_columns(legend: Legend, held_out: HeldOut, unit: str, item: str) -> dict[str, Column]:
    groups, confusion = held_out.groups, held_out.confusion
    tested = np.bincount(groups.truth, minlength=len(confusion))
    columns: dict[str, Column] = {"Class": class_cells(legend), f"{unit.capitalize()}s tested": numbers(tested)}
    if unit != item:
        mostly_right = np.bincount(groups.truth[groups.mostly_right], minlength=len(confusion))
        columns[f"{unit.capitalize()}s mostly right"] = numbers(np.where(tested > 0, mostly_right, np.nan))
    columns[f"Share of {item}s"] = [percent(share) for share in confusion.sum(axis=1) / confusion.sum()]
    return columns | accuracy_columns(confusion)


def _group_count(held_out: HeldOut, unit: str, item: str) -> str:
    if unit == item:
        return ""
    groups = held_out.groups
    return (
        f"{groups.mostly_right.sum():,} of {counted(len(groups.ids), unit)} were mostly right, where always answering "
        f"one class could get {np.bincount(groups.truth).max():,}. "
    )


def _commonest_mistake(legend: Legend, confusion: np.ndarray, item: str, verb: str) -> str:
    mistakes = confusion - np.diag(confusion.diagonal())
    if not mistakes.any():
        return f"No held-out {item} was wrong."
    truth, chosen = np.unravel_index(mistakes.argmax(), mistakes.shape)
    return (
        f"The commonest mistake was “{legend.names[truth]}” {verb} as “{legend.names[chosen]}”: "
        f"{percent(mistakes.max() / mistakes.sum())} of all errors."
    )
