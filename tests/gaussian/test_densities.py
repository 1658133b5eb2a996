import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from vicinal.errors import InputError
from vicinal.gaussian.decision import decide, posterior, resolve_costs, resolve_priors
from vicinal.gaussian.densities import Densities, Family


def random_classes(rng, features, count):
    def family():
        root, components = rng.normal(size=(features, features + 3)), rng.integers(1, 4)
        dof = rng.choice([1, 3.5, 6, 21, np.inf])
        return Family(rng.normal(size=(components, features)), root @ root.T, rng.normal(size=components), dof)

    return [[family() for _ in range(rng.integers(1, 3))] for _ in range(count)]


def dense_log_density(classes, X):
    def terms(family):
        for mean, log_weight in zip(family.means, family.log_weights, strict=True):
            normal = np.isinf(family.dof)
            law = stats.multivariate_normal if normal else lambda *a: stats.multivariate_t(*a, df=family.dof)
            yield log_weight + np.atleast_1d(law(mean, family.covariance).logpdf(X))

    return np.array([special.logsumexp([t for f in own for t in terms(f)], axis=0) for own in classes]).T


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 5), st.integers(1, 150))
def test_kernel_matches_scipy(seed, features, count, rows):
    rng = np.random.default_rng(seed)
    classes, X = random_classes(rng, features, count), rng.normal(0, 4, (rows, features))
    priors, costs = rng.dirichlet(np.ones(count)), rng.random((count, count))
    densities, expected = Densities(classes), dense_log_density(classes, X)
    probabilities = posterior(expected / 2, priors)
    np.testing.assert_allclose(densities.log_density(X), expected, rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(densities.posterior(X, priors, 2), probabilities, atol=1e-11)
    np.testing.assert_allclose(densities.posterior(X.astype("f4"), priors, 2), probabilities, atol=1e-4)
    np.testing.assert_array_equal(densities.decide(X, priors, None, 2), decide(probabilities))
    np.testing.assert_array_equal(densities.decide(X, priors, costs, 2), decide(probabilities, costs))


def test_threads_and_memory_order_change_nothing():
    rng = np.random.default_rng(0)
    densities, X = Densities(random_classes(rng, 60, 8)), rng.normal(size=(3000, 60))
    whole = densities.log_density(np.asfortranarray(X))
    np.testing.assert_array_equal(whole, np.concatenate([densities.log_density(part) for part in np.split(X, 30)]))


def test_float32_keeps_its_precision_far_from_zero():
    densities = Densities.single(np.array([[1e6 + 0.01], [1e6 + 1.02]]), np.ones((2, 1, 1)))
    X = np.array([[1e6 + 0.5]], "f4")
    np.testing.assert_allclose(densities.log_density(X), densities.log_density(X.astype(float)), rtol=1e-6)


def test_a_class_with_no_prior_is_never_chosen():
    densities = Densities.single(np.array([[0.0], [50.0]]), np.ones((2, 1, 1)))
    assert densities.posterior(np.zeros((1, 1)), np.array([0.0, 1.0])).tolist() == [[0, 1]]
    assert densities.decide(np.zeros((1, 1)), np.array([0.0, 1.0])).tolist() == [1]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_non_finite_rows_are_refused(bad):
    X = np.zeros((70, 3))
    X[37, 2] = bad
    with pytest.raises(InputError, match="NaN or infinity"):
        Densities.single(np.eye(3), [np.eye(3)] * 3).decide(X, np.ones(3))


def test_priors_and_costs_by_label():
    assert resolve_priors({"b": 3, "a": 1}, ["a", "b"]).tolist() == [0.25, 0.75]
    assert resolve_costs({("a", "b"): 5}, ["a", "b"]).tolist() == [[0, 5], [1, 0]]
    assert resolve_costs({"b": {"a": 2}}, ["a", "b"]).tolist() == [[0, 1], [2, 0]]
    with pytest.raises(InputError, match="leave out b"):
        resolve_priors({"a": 1}, ["a", "b"])
    with pytest.raises(InputError, match="'c'"):
        resolve_costs({("a", "c"): 1}, ["a", "b"])
