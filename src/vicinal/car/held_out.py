"""Probabilities at the training sites, each from a rule that has not seen the site's label."""

from typing import NamedTuple

import numpy as np

from vicinal.car.model import Design
from vicinal.car.rule import Rule
from vicinal.car.targets import LeftOut, Unlabelled
from vicinal.gaussian.decision import posterior

_FOLDS = 20
_MANY_SITES = 2_000  # from here on, one site has no hold on alpha or on the six weights
_LARGE_GRAPH = 20_000  # from here on, a search for alpha in every fold takes too long


class HeldOutSites(NamedTuple):
    probabilities: np.ndarray  # (n, K)
    folds: np.ndarray  # (n,) sites that share a number were withheld together


def held_out(rule: Rule, priors: np.ndarray | None) -> HeldOutSites:
    """Refit in each of 20 folds, or for many sites use the closed form. No priors means the training shares."""
    design = rule.design
    if design.size >= _MANY_SITES:
        evidence = rule.log_evidence(LeftOut(design), rule.features)
        shares = np.bincount(design.labels) / design.size
        return HeldOutSites(posterior(evidence, shares if priors is None else priors), np.arange(design.size))
    folds, shuffled = np.empty(design.size, int), np.random.default_rng(0).permutation(np.argsort(design.sites))
    folds[shuffled[np.argsort(design.labels[shuffled], kind="stable")]] = np.arange(design.size) % _FOLDS
    probabilities = np.zeros((design.size, design.class_count))
    for fold in np.unique(folds):
        present, found = _predict_fold(rule, folds == fold, priors)
        probabilities[np.ix_(folds == fold, present)] = found
    return HeldOutSites(probabilities, folds)


def _predict_fold(rule: Rule, withheld: np.ndarray, priors: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The classes that remain without these rows, and the rows' probabilities of them."""
    whole, settings, kept = rule.design, rule.settings, ~withheld
    present, labels, counts = np.unique(whole.labels[kept], return_inverse=True, return_counts=True)
    varied = np.ptp(rule.features[kept], axis=0) > 0
    priors = counts if priors is None or not priors[present].any() else priors[present]
    if not varied.any():
        return present, priors / priors.sum()
    if whole.weights.shape[0] >= _LARGE_GRAPH and settings.rule != "predictive":
        settings = settings._replace(alpha=rule.parameters.alpha)
    design = Design(whole.weights, whole.sites[kept], labels, whole.regressors[kept], whole.likelihood, True)
    targets, features = Unlabelled(design, whole.sites[withheld], whole.regressors[withheld]), rule.features[:, varied]
    evidence = Rule.fit(settings, design, features[kept], notes=[]).log_evidence(targets, features[withheld])
    return present, posterior(evidence, priors)
