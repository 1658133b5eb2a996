"""Error rates against closed forms and against each other."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import ncx2, norm

from vicinal.gaussian.densities import Densities
from vicinal.gaussian.error_rates import (
    Boundary,
    actual_errors,
    bayes_error,
    bayes_threshold,
    linear_bayes_errors,
    probability_negative,
    rule_errors,
)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.integers(1, 5), st.floats(0.1, 3), st.floats(0.1, 20))
def test_quadratic_forms_match_the_noncentral_chi_square(size, shift, limit):
    found = probability_negative(Boundary(np.eye(size), np.zeros(size), -limit), np.full(size, shift), np.eye(size))
    assert_allclose(found, ncx2.cdf(limit, size, size * shift**2), atol=1e-10)


@pytest.mark.parametrize("curvature", [0, 1e-9])
def test_linear_and_nearly_linear_rules_with_priors_and_costs(curvature):
    laws = 1e5 + np.array([[0.0], [2.0]]), np.array([[[1.0]], [[1 + curvature]]])
    priors, costs, threshold = np.array([0.7, 0.3]), np.array([[0, 1], [5, 0]]), np.log(0.3 * 5 / 0.7)
    expected = norm.cdf([threshold / 2 - 1, -threshold / 2 - 1])
    assert_allclose(actual_errors(laws, laws, priors, costs).per_class, expected, atol=1e-8)
    assert_allclose(linear_bayes_errors(2, bayes_threshold(priors, costs)), expected)


def test_counting_agrees_with_the_exact_actual_error():
    true = np.array([[0, 0], [1.0, 1]]), np.array([np.eye(2), [[2, 0.5], [0.5, 1]]])
    fitted, priors = (true[0] + 0.3, true[1][::-1]), np.array([0.4, 0.6])
    rule, exact = Densities.single(*fitted), actual_errors(fitted, true, priors)
    counted = rule_errors(lambda rows: rule.decide(rows, priors), *true, priors)
    assert_allclose(counted.confusion, exact.confusion, atol=1e-3)
    assert exact.error > bayes_error(*true, priors).value


def test_three_classes_on_a_line():
    laws, priors = (np.array([[0.0], [2.0], [4.0]]), np.ones((3, 1, 1))), np.full(3, 1 / 3)
    assert_allclose(actual_errors(laws, laws, priors).per_class, norm.cdf(-1) * np.array([1, 2, 1]), atol=1e-4)
    assert_allclose(bayes_error(*laws, priors).value, norm.cdf(-1) * 4 / 3, atol=1e-5)
