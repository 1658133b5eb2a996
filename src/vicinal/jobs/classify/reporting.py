"""The content of a classified table's report."""

import os
from typing import Any

import numpy as np

from vicinal.gaussian.decision import decide
from vicinal.io.labels import UNLABELLED, listing
from vicinal.jobs.classify.applying import Applied
from vicinal.jobs.classify.model import TableModel
from vicinal.jobs.classify.options import Options
from vicinal.report.content import ClassifyReport, Figure, Sites


def build_report(
    model: TableModel,
    applied: Applied,
    labels: np.ndarray,
    findings: dict[str, Any],
    names: tuple[str, str],
    options: Options,
    notes: list[str],
) -> ClassifyReport:
    """`labels` are those that the predicted rows were trained with; `names` are the given and the predicted table's."""
    predicted, labelled = decide(applied.probabilities, model.estimator.costs_), labels != UNLABELLED
    unit = "site" if model.neighbourhood else "group" if model.group else "row"
    if "training_rows" in findings:
        counts = findings.get("training_groups", findings["training_rows"])
        if single := [name for name, count in zip(model.legend.names, counts, strict=True) if count == 1]:
            notes.append(f"Classes with only one {unit} could not be validated: {listing(single, 20)}.")
    if applied.located and applied.located.places:
        classes = np.where(labelled, labels, predicted)
        findings = findings | {"sites": Sites(applied.located.places.drawn(), classes, labelled, applied.bayes_error)}
    return ClassifyReport(
        legend=model.legend,
        notes=list(dict.fromkeys(notes)),
        source=names[1],
        facts=_facts(model, names[0], options),
        unit=unit,
        features=model.columns.features,
        predicted_rows=np.bincount(predicted[~labelled], minlength=len(model.legend)),
        model_errors=_model_errors(applied, labelled),
        **findings,
    )


def _facts(model: TableModel, trained_on: str, options: Options) -> dict[str, str]:
    shares = zip(model.legend.names, model.estimator.priors_, strict=True)
    rule = model.neighbourhood and model.neighbourhood.rule
    facts = {
        "Training": "a saved model" if options.label is None else f"column {options.label} of {trained_on}",
        "Groups": model.group,
        "Neighbours": rule and os.path.basename(options.neighbours or str(rule)),
        "Regressors": ", ".join(model.columns.regressors),
        "Logarithms of": ", ".join(model.columns.logged),
        "Priors": listing((f"{name} {share:.3g}" for name, share in shares), 20),
        "Costs": model.estimator.costs_ is not None and "as given; each prediction has the least expected cost",
    }
    return {name: fact for name, fact in facts.items() if fact}


def _model_errors(applied: Applied, labelled: np.ndarray) -> list[Figure]:
    """Means over the predicted sites, or over the labelled ones if there are no others."""
    if applied.bayes_error is None or applied.expected_error is None:
        return []
    rows = labelled if labelled.all() else ~labelled
    rates = [
        ("bayes_error", "Bayes error", applied.bayes_error, "The mean over sites, if the estimates were exact."),
        ("expected_error", "Expected error", applied.expected_error, "The same, allowing for error in the estimates."),
    ]
    return [
        Figure(key, label, float(errors[rows].mean()), meaning, percent=True)
        for key, label, errors, meaning in rates
        if np.isfinite(errors[rows]).all()
    ]
