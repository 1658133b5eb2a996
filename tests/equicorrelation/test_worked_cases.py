"""Every value of the five worked cases, which were found by dense brute force."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from vicinal import InputError
from vicinal import equicorrelation as eq
from vicinal.gaussian.decision import decide, posterior
from vicinal.gaussian.error_rates import bayes_error, boundary_errors

CASES = json.loads(Path(__file__).with_name("equicorrelation_cases.json").read_text())
RAGGED = ("X", "blocks", "train")


def case(name):
    given = {k: list(map(np.array, v)) if k in RAGGED else np.array(v) for k, v in CASES[name]["input"].items()}
    return SimpleNamespace(**given), CASES[name]["expected"]


def close(found, expected, tolerance=1e-9):
    assert_allclose(found, expected, rtol=0, atol=tolerance)


def same_estimate(found, expected):
    close(found.mean, expected["mu"])
    close([found.gamma0, found.gamma1], [expected["Gamma0"], expected["Gamma1"]])


def same_fit(fit, expected, tolerance):
    close(fit.means, expected["mu"], tolerance)
    close([fit.within, fit.between], [expected["W"], expected["B"]], tolerance)
    close(fit.log_likelihood, expected["loglik"], 1e-7)
    assert np.linalg.matrix_rank(fit.between, tol=1e-9) == expected["rank_B"]


def unbalanced():
    given, expected = case("unbalanced")
    classes = [
        [block for block, own in zip(given.blocks, given.block_class, strict=True) if own == k] for k in range(3)
    ]
    return given, expected, eq.BlockStatistics.from_blocks(classes)


@pytest.mark.parametrize("k", [0, 1])
def test_structured_inverse_and_determinant(k):
    given, expected = case("algebra")
    parameters = given.Gamma0[k] - given.Gamma1[k], given.Gamma1[k], given.n[k]
    close(eq.block_matrix(*eq.block_inverse(*parameters), given.n[k]), expected["inverse"][k])
    close(eq.block_log_determinant(*parameters), expected["logdet"][k])


@pytest.mark.parametrize("kind", ["symmetric", "general"])
def test_joint_inverse_and_determinant(kind):
    given, expected = case("algebra")
    joint = eq.JointCovariance.of_two(given.n, given.Gamma0 - given.Gamma1, given.Gamma1, getattr(given, f"G_{kind}"))
    expected, inverse = expected[f"joint_{kind}"], joint.inverse()
    close(inverse.dense(), expected["inverse"])
    close(inverse.shared, [[expected["D"][0], expected["T"]], [expected["V"], expected["D"][1]]])
    close(joint.log_determinant(), expected["logdet"])


def test_theorems_and_leivas_pooled_estimator():
    given, expected = case("balanced")
    for blocks, printed in zip(given.X, expected["theorem1"], strict=True):
        found = eq.single_population_ml(blocks)
        same_estimate(found, printed)
        statistics = eq.BlockStatistics.from_blocks([blocks])
        close(eq.log_likelihood(statistics, found.within, found.gamma1, "ml"), printed["loglik"])
    joint, pooled = eq.joint_ml(given.X), eq.leiva_pooled(given.X)
    close(joint.covariance.shared[0, 1], expected["theorem2"]["G"])
    close(joint.log_likelihood, expected["theorem2"]["loglik"])
    close([pooled.gamma0, pooled.gamma1], [expected["leiva_pooled"]["Gamma0"], expected["leiva_pooled"]["Gamma1"]])


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_constrained_fits_of_equal_blocks(method):
    given, expected = case("balanced")
    fits = eq.fit_per_class(eq.BlockStatistics.from_blocks(given.X), method)
    for fit, own in zip(fits, expected[f"{method}_psd_per_class"], strict=True):
        same_fit(fit, own, 1e-9)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_fits_and_likelihoods_of_unequal_blocks(method):
    given, expected, statistics = unbalanced()
    same_fit(eq.fit_pooled(statistics, method), expected[method], 1e-4)
    close(eq.log_likelihood(statistics, given.W, given.B, method), expected["at_given"][f"loglik_{method}"])


def test_three_predictive_densities_and_the_decision():
    given, expected, statistics = unbalanced()
    expected, new = expected["at_given"], eq.new_block(statistics, given.W, given.B)
    known = eq.known_block(statistics, given.W, given.B, given.candidate_block)
    close(new.means, expected["mu"])
    close(new.between - given.B, expected["mu_cov"])
    close(new.log_density(given.x0[None])[0], expected["logpdf_new_block"])
    close(known.log_density(given.x0[None])[0], expected["logpdf_known_block"])
    close(new.group_log_density(given.X0, np.zeros(3, int))[0], expected["logpdf_new_group"])
    probabilities = posterior(new.log_density(given.x0[None]), given.priors)
    close(probabilities[0], expected["posterior_new_block"])
    assert decide(probabilities, given.cost)[0] == expected["decision_new_block"]


def test_diagnostics():
    given, expected, statistics = unbalanced()
    close(eq.intraclass_correlations(given.W, given.B), expected["at_given"]["icc"])
    close(eq.effective_sample_size(statistics, given.W, given.B), expected["at_given"]["n_eff"])
    assert_allclose(eq.zero_correlation_test(statistics), list(expected["wilks"].values()), rtol=1e-9)


def test_rule_12_and_its_errors():
    given, expected = case("rule")
    rule = eq.known_parameter_rule(given.mu, given.Gamma0 - given.Gamma1, given.Gamma1, given.train)
    close(rule.means, expected["cond_mean"])
    close(rule.covariances, expected["cond_cov"])
    boundary, priors = eq.two_class_boundary(rule), np.full(2, 0.5)
    close(boundary(given.x0), expected["t_minus_c"])
    close(boundary(given.x0), np.array(expected["q"]) - expected["k"])
    close(boundary(given.x0) - boundary.constant, expected["t"])
    close(-boundary.constant, expected["c"])
    errors = boundary_errors(boundary, rule.means, rule.covariances, priors)
    close(errors.per_class, expected["error_per_class"])
    close([errors.error, bayes_error(rule.means, rule.covariances, priors).value], expected["error"])


def test_rule_with_covariance_between_populations():
    given, expected = case("rule")
    joint = eq.JointCovariance.of_two([3, 2], given.Gamma0 - given.Gamma1, given.Gamma1, given.G)
    close(eq.joint_rule(given.mu, joint, given.train).log_density(given.x0), expected["logpdf_with_G"])


def test_one_block():
    given, expected = case("degenerate")
    same_estimate(eq.single_population_ml(given.block[None], check=False), expected["theorem1"])
    with pytest.raises(InputError, match="singular"):
        eq.single_population_ml(given.block[None])
    close(eq.sample_rule([given.block]).log_density(given.x0[None]), expected["logpdf_known_block"])
    statistics = eq.BlockStatistics.from_blocks([[given.block]])
    with pytest.raises(InputError, match="give a correlation"):
        eq.fit_pooled(statistics)
    fit = eq.fit_pooled(statistics, correlation=float(given.rho))
    close(fit.within, expected["W"])
    close(eq.new_block(statistics, fit.within, fit.between).log_density(given.x0[None]), expected["logpdf_new_block"])


def test_leivas_estimator_can_be_no_covariance():
    given, expected = case("degenerate")
    found, expected = eq.leiva_pooled(given.X, check=False), expected["leiva_pooled"]
    close([found.gamma0, found.gamma1, found.within], [expected["Gamma0"], expected["Gamma1"], expected["W"]])
    with pytest.raises(InputError, match="W = Gamma0 - Gamma1 is not positive definite"):
        eq.leiva_pooled(given.X)
