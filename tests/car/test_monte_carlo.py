"""The error rates, standard errors and simulator against seeded simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from vicinal import InputError, car
from vicinal.car.simulation import refits
from vicinal.gaussian.decision import decide, posterior
from vicinal.gaussian.intervals import bayes_intervals


def test_the_simulator_has_the_models_covariance():
    W, truth = car.lattice_weights(2, 3, 1.5), car.Parameters(0.8, np.array([[1.0], [-2.0]]), np.array([[2.0]]))
    copies, labels = 20_000, np.array([0, 0, 1, 0, 1, 1])
    draws = car.simulate(sparse.kron(sparse.eye_array(copies), W), np.tile(labels, copies), truth).reshape(-1, 6)
    assert_allclose(draws.mean(axis=0), truth.coefficients[labels, 0], atol=0.03)
    assert_allclose(np.cov(draws.T), 2 * np.linalg.inv(np.eye(6) + 0.8 * car.laplacian(W).toarray()), atol=0.025)


@pytest.mark.parametrize("with_costs", [False, True])
@pytest.mark.parametrize(("classes", "features"), [(2, 1), (2, 3), (4, 1), (4, 3)])
def test_equation_9_is_how_often_the_fitted_rule_errs(sample, classes, features, with_costs):
    s, rng, draws = sample(classes=classes, features=features, gap=0.5), np.random.default_rng(5), 100_000
    design, priors = car.Design(s.W, s.train, s.y[s.train]), rng.dirichlet(np.full(classes, 5))
    losses = (1 - np.eye(classes)) * (rng.uniform(0.3, 1.5, (classes, classes)) if with_costs else 1)
    costs, targets = losses if with_costs else None, car.Unlabelled(design, np.full(draws, s.test[0]))
    estimates = car.estimate(design, s.X[s.train]).parameters
    fitted, truth = (car.conditional(targets, s.X[s.train], each) for each in (estimates, s.truth))
    labels = rng.choice(classes, draws, p=priors)
    z = truth.means[0, labels] + rng.multivariate_normal(np.zeros(features), truth.covariances[0], draws)
    one = [car.conditional(car.Unlabelled(design, s.test[:1]), s.X[s.train], each) for each in (estimates, s.truth)]
    for law, rate in (fitted, car.actual_error(*one, priors, costs)), (truth, car.bayes_error(one[1], priors, costs)):
        assert_allclose(rate, losses[labels, decide(posterior(law.log_density(z), priors), costs)].mean(), atol=0.005)


@pytest.mark.parametrize(("features", "likelihood"), [(1, "induced"), (2, "marginal")])
def test_equation_10_predicts_the_mean_excess_error(features, likelihood):
    sites = np.delete(np.arange(400), 210)
    design = car.Design(car.lattice_weights(20, 20), sites, (sites % 20 >= 10).astype(int), likelihood=likelihood)
    target, B = car.Unlabelled(design, [210]), np.zeros((2, features))
    B[0, 0] = 2 * np.sqrt(target.variance(0.3)[0])
    truth, priors = car.Parameters(0.3, B, np.eye(features)), np.array([0.7, 0.3])
    found, simulated = (
        car.approximate_error(target, truth, priors),
        car.expected_error(target, truth, priors, samples=500),
    )
    excess = found.error - found.bayes_error
    assert found.reliable.all() and simulated.standard_error < excess / 10
    assert_allclose(simulated.error - found.bayes_error, excess, rtol=0.2)


def test_standard_errors_match_the_spread_of_estimates(sample):
    s = sample(sites=600, labelled=0.8, alpha=0.2, weights=car.lattice_weights(20, 30))
    design = car.Design(s.W, s.train, s.y[s.train])
    fits = [fit.parameters for fit in refits(design, s.truth, "reml", 120, seed=0)]
    for estimates, error in zip(zip(*fits, strict=True), car.standard_errors(design, s.truth), strict=True):
        assert_allclose(np.std(estimates, axis=0), error, rtol=0.25)


def test_the_independence_test_keeps_its_level_and_has_power(sample):
    s = sample(sites=150, labelled=1, weights=car.lattice_weights(10, 15))
    design, rng = car.Design(s.W, np.arange(150), s.y), np.random.default_rng(0)
    null = np.array([car.independence_test(design, rng.normal(size=150)).p_value for _ in range(300)])
    assert 0.02 < (null < 0.05).mean() < 0.09
    assert car.independence_test(design, s.X).p_value < 1e-4


@pytest.mark.parametrize("with_costs", [False, True])
def test_intervals_agree_with_pointwise_decisions(with_costs):
    rng, z = np.random.default_rng(0), np.linspace(-8, 8, 801) + 1e-4
    means, priors = rng.normal(0, 2, (200, 5)).round(), rng.dirichlet(np.ones(5), 200)  # some means coincide
    priors[:50, :2] = 0
    costs = rng.integers(1, 4, (5, 5)) * (1.0 - np.eye(5)) if with_costs else None
    rule = bayes_intervals(means, np.ones(200), priors, costs)
    chances = posterior(-((z[:, None, None] - means) ** 2) / 2, priors)
    risks = chances @ (1 - np.eye(5) if costs is None else costs)
    found = rule.decisions[np.arange(200), (z[:, None, None] > rule.cuts).sum(axis=2)]
    assert_allclose(np.take_along_axis(risks, found[..., None], 2)[..., 0], risks.min(axis=2), atol=1e-12)


def test_the_lattice_experiment_withholds_10_where_it_fails():
    weak, strong = car.lattice_experiment(sizes=[6], alphas=[1.0], separations=[1.0, 3.0], samples=100)
    assert_allclose([weak.bayes_error, strong.bayes_error], [0.3085375, 0.0668072], rtol=1e-6)
    assert np.isnan(weak.approximate_error) and weak.expected_error > weak.bayes_error + 0.005
    assert_allclose(strong.approximate_error, strong.expected_error, atol=0.005)
    with pytest.raises(InputError, match="size must be at least 3"):
        next(car.lattice_experiment(sizes=[2]))
