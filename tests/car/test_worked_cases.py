"""Every figure of car_cases.json, which holds dense covariance algebra to 12 digits."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from vicinal import car
from vicinal.gaussian.decision import posterior
from vicinal.gaussian.intervals import bayes_intervals

CASES = {case["name"]: case for case in json.loads(Path(__file__).with_name("car_cases.json").read_text())["cases"]}
FITS = [(name, kind) for name, case in CASES.items() for kind in ("marginal", "induced") if kind in case["expected"]]
EXACT, OPTIMISED = 1e-9, 1e-5


def load(name, likelihood="marginal"):
    given = CASES[name]["input"]
    first, second, weight = np.array(given["edges"]).T
    forward = sparse.coo_array((weight, (first.astype(int), second.astype(int))), (given["n_sites"],) * 2)
    labels, x, target = np.array(given["labels"]), np.array(given["x"]), given["target"]
    sites = np.flatnonzero(labels >= 0)
    design = car.Design(forward + forward.T, sites, labels[sites], x[sites], likelihood)
    return SimpleNamespace(
        design=design,
        target=car.Unlabelled(design, [target], x[[target]]),
        Z=np.array([given["z"][site] for site in sites]),
        z=np.array([given["z"][target]]),
        truth=car.Parameters(given["alpha"], np.array(given["B"]), np.array(given["Sigma"])),
        priors=np.array(given["priors"]),
        costs=np.array(given.get("costs", [])),
        expected=CASES[name]["expected"][likelihood],
    )


def check_rule(case, parameters, expected, tolerance):
    def check(found, wanted):
        assert_allclose(found, wanted, rtol=tolerance, atol=tolerance / 100)

    fitted, truth = (car.conditional(case.target, case.Z, each) for each in (parameters, case.truth))
    check(fitted.means[0], expected["cond_mean"])
    check(fitted.covariances[0], expected["cond_cov"])
    check(posterior(fitted.log_density(case.z), case.priors)[0], expected["class_prob"])
    if len(case.priors) == 2:
        check(fitted.discriminant(case.z, case.priors), expected["discriminant"])
        check(car.actual_error(fitted, truth, case.priors), expected["error"])
        return
    for costs, wanted in (None, expected["zero_one"]), (case.costs, expected["with_costs"]):
        rule = bayes_intervals(fitted.means[..., 0], np.sqrt(fitted.covariances[:, 0, 0]), case.priors, costs)
        cuts, decisions = rule.merged(0)
        check(cuts, wanted["cuts"])
        assert decisions.tolist() == wanted["decisions"]
        check(rule.confusion(truth.means[..., 0], np.sqrt(truth.covariances[:, 0, 0]))[0], wanted["confusion"])
        check(car.actual_error(fitted, truth, case.priors, costs), wanted["risk"])


def check_estimate(case, parameters, expected):
    for found, key in zip(parameters, ("alpha", "B", "Sigma"), strict=True):
        assert_allclose(found, expected[key], rtol=OPTIMISED)
    check_rule(case, parameters, expected, OPTIMISED)


@pytest.mark.parametrize("name", CASES)
def test_rule_at_the_true_parameters(name):
    case, expected = load(name), CASES[name]["expected"]["truth"]
    check_rule(case, case.truth, expected, EXACT)
    if len(case.priors) == 2:
        truth = car.conditional(case.target, case.Z, case.truth)
        assert_allclose(car.separation(truth), expected["delta"], rtol=EXACT)
        assert_allclose(car.bayes_error(truth, case.priors), expected["error"], rtol=EXACT)


@pytest.mark.parametrize(("name", "likelihood"), FITS)
def test_likelihood_information_and_approximate_error(name, likelihood):
    case = load(name, likelihood)
    assert_allclose(car.log_likelihood(case.design, case.Z, case.truth), case.expected["loglik_at_truth"], rtol=EXACT)
    if "J_theta" in case.expected:
        J = car.information(case.design, case.truth.alpha).matrix(case.truth.covariance.item())
        assert_allclose(J, case.expected["J_theta"], rtol=EXACT)
    if "aer" in case.expected:
        found = car.approximate_error(case.target, case.truth, case.priors)
        fields = {"var_alpha": "alpha_variance", "aer": "error"}
        for key, wanted in case.expected["aer"].items():
            assert_allclose(getattr(found, fields.get(key, key.lower())), wanted, rtol=EXACT, err_msg=key)


@pytest.mark.parametrize("estimator", ["ml", "reml"])
@pytest.mark.parametrize(("name", "likelihood"), FITS)
def test_estimates(name, likelihood, estimator):
    case = load(name, likelihood)
    found = car.estimate(case.design, case.Z, estimator)
    assert_allclose(found.log_likelihood, case.expected[estimator]["loglik"], rtol=EXACT)
    check_estimate(case, found.parameters, case.expected[estimator])


@pytest.mark.parametrize("name", CASES)
def test_bayesian_estimate_and_predictive(name):
    case = load(name)
    expected, alphas = case.expected["bayes"], car.alpha_posterior(case.design, case.Z)
    assert_allclose(alphas.mean_rho, expected["rho_mean"], rtol=1e-8)
    check_estimate(case, car.estimate(case.design, case.Z, "bayes").parameters, expected)
    log_density = car.predictive_log_density(case.target, case.Z, alphas, case.z)
    assert_allclose(np.exp(log_density[0]), expected["predictive_density"], rtol=1e-8)
    assert_allclose(posterior(log_density, case.priors)[0], expected["predictive_class_prob"], rtol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_leave_one_out(name):
    case = load(name)
    found = car.leave_one_out(car.LeftOut(case.design), case.Z, case.expected["ml"]["alpha"])
    assert_allclose(found.means, case.expected["loo"]["cond_mean"], rtol=EXACT)
    assert_allclose(found.covariances, case.expected["loo"]["cond_cov"], rtol=EXACT)
