"""Whether the stated confidence held on held-out data."""

import numpy as np

from vicinal.assessment.confusion import ratio
from vicinal.assessment.held_out import HeldOut, Reliability
from vicinal.report.blocks import Row, Section, Table, Text
from vicinal.report.charts import BLUE, GREY, Chart, Series, line_chart, value_axis
from vicinal.report.sections.common import Column, bars, table
from vicinal.report.wording import number, percent

POINT_SHARE, POINT_GROUPS = 0.01, 6  # a point of the reliability diagram that rests on less is mostly noise
MEAN_TOLERANCE, CURVE_TOLERANCE = 0.03, 0.08  # gaps between confidence and accuracy: overall, and point by point
THRESHOLDS = (0, 0.5, 0.6, 0.7, 0.8, 0.9)  # each is an edge of the reliability bins


def calibration_section(held_out: HeldOut, unit: str, item: str) -> Section:
    least = min(max(POINT_SHARE, POINT_GROUPS / len(held_out.groups.ids)), 0.25)
    confidence, accuracy, share = curve = held_out.reliability.merged(least)
    stated, achieved = float(confidence @ share), float(accuracy @ share)
    if abs(stated - achieved) <= MEAN_TOLERANCE:
        close = abs(confidence - accuracy) @ share <= CURVE_TOLERANCE
        verdict = "so it can be taken at face value" if close else "but the two agree only on average: see the diagram"
    elif held_out.interval[0] <= 1 - stated <= held_out.interval[1]:
        verdict = f"a gap that could be chance with so few {unit}s"
    else:
        verdict = "so it is too sure of itself" if stated > achieved else "so it is too cautious"
    text = (
        f"On held-out {item}s the model’s confidence averaged {percent(stated)} and it was right for "
        f"{percent(achieved)}, {verdict}. The log loss was {number(held_out.log_loss)}; lower is better, and equal "
        f"odds on every class would score {number(np.log(len(held_out.confusion)))}."
    )
    row = Row([_reliability_chart(curve), _threshold_table(held_out, item)])
    return Section("Can the confidence be trusted?", [Text(text), row])


def _reliability_chart(curve: Reliability) -> Chart:
    ideal = Series(np.array([0, 1]), np.array([0, 1]), GREY, "dashed", "Perfectly calibrated")
    found = Series(curve.confidence, curve.accuracy, BLUE, "dotted", "Held out")
    x, y = value_axis("Stated confidence", 0, 1, shares=True), value_axis("Share that was right", 0, 1, shares=True)
    return line_chart("Reliability diagram", x, y, [ideal, found], key=[found, ideal])


def _threshold_table(held_out: HeldOut, item: str) -> Table:
    """What would remain if the less confident were set aside."""
    confidence, accuracy, share = held_out.reliability
    kept = share * (confidence >= np.array(THRESHOLDS)[:, None])
    columns: dict[str, Column] = {
        "Confidence": [f"{least:.0%} or more" if least else "Any" for least in THRESHOLDS],
        f"{item.capitalize()}s": bars(kept.sum(axis=1)),
        "Right, of those": bars(ratio(kept @ accuracy, kept.sum(axis=1))),
    }
    return table(columns)
