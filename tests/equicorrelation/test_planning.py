"""What the training data are worth, against the truth of simulated data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from vicinal import equicorrelation as eq
from vicinal.gaussian.error_rates import actual_errors

MEANS, HALF, PRIORS = 1.6 * np.eye(4)[:3], np.eye(4) / 2, np.full(3, 1 / 3)


def statistics(sizes, seed=0, units=1):
    X, labels, groups = eq.simulate(MEANS, HALF, HALF, sizes, seed)
    return eq.BlockStatistics.from_rows(X * units, labels, groups)


def test_worth_is_the_effective_sample_size():
    assert_allclose(eq.training_worth(statistics([[1] * 300, [4] * 300, [49] * 300])), [300, 480, 588], rtol=0.03)


def test_the_outlook_foretells_the_error_with_more_blocks():
    def actual(blocks, seed):
        training = statistics([[10] * blocks] * 3, seed)
        law = eq.new_block(training, *eq.fit_pooled(training)[1:3])
        X, labels, _ = eq.simulate(MEANS, HALF, HALF, [[1] * 1000] * 3, seed + 1000)
        return np.mean(law.densities.decide(X, PRIORS) != labels)

    foretold = np.mean([eq.labelling_outlook(statistics([[10] * 5] * 3, seed)).more_polygons for seed in range(60)], 0)
    found = [np.mean([actual(blocks, seed) for seed in range(30)]) for blocks in (5, 20)]
    assert_allclose(foretold[[0, 2]], found, atol=0.025)


def test_with_much_data_the_outlook_is_the_bayes_error():
    truth = MEANS, np.array([np.eye(4)] * 3)
    outlook = eq.labelling_outlook(statistics([[2] * 5000] * 3))
    assert_allclose(outlook.more_pixels, actual_errors(truth, truth, PRIORS).error, atol=0.01)


def test_blocks_help_more_than_rows_and_the_rare_class_most_in_any_units():
    sizes = [[30] * 12, [30] * 2, [30] * 12]
    outlook = eq.labelling_outlook(statistics(sizes), PRIORS)
    assert (np.diff(outlook.more_pixels) < 0).all()
    assert (outlook.more_polygons[1:] < outlook.more_pixels[1:]).all()
    assert outlook.class_gains.argmax() == 1
    rescaled = eq.labelling_outlook(statistics(sizes, units=np.array([1e-9, 1, 1e9, 5])), PRIORS)
    assert_allclose(rescaled.more_polygons, outlook.more_polygons)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("units", [0, np.array([0, 1, 1, 1])])
@pytest.mark.parametrize("sizes", [[1], [5], [1, 1], [1, 2]])
def test_planning_never_fails(sizes, units):
    training = statistics([sizes] * 3, units=units)
    worth, outlook = eq.training_worth(training), eq.labelling_outlook(training, np.array([0.5, 0.5, 0]))
    assert ((len(sizes) - 1e-9 <= worth) & (worth <= sum(sizes) + 1e-9)).all()
    assert all(((errors >= 0) & (errors <= 1)).all() for errors in outlook[1:])
