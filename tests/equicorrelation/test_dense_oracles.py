"""The structured formulas against dense algebra, generic maximisers and simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.stats import kstest, multivariate_normal, multivariate_t

from vicinal import InputError
from vicinal import equicorrelation as eq

quick = settings(derandomize=True, deadline=None, max_examples=15)
seeds = st.integers(0, 10_000)
block_sizes = st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=3), min_size=1, max_size=3)


def covariance(rng, size, rank=None):
    root = rng.normal(size=(size, rank or size + 2))
    return root @ root.T / root.shape[1]


def random_joint(rng, sizes, features=2):
    count = len(sizes)
    shared = covariance(rng, count * features).reshape(count, features, count, features).swapaxes(1, 2)
    return eq.JointCovariance(np.array(sizes), np.array([covariance(rng, features) for _ in sizes]), shared)


def dense_reml(blocks, labels, within, between):
    """The log-density of the stacked blocks with the class means integrated out."""
    total = block_diag(*(eq.block_matrix(within, between, len(block)) for block in blocks))
    design = np.kron(np.eye(max(labels) + 1)[np.repeat(labels, list(map(len, blocks)))], np.eye(len(within)))
    x, information = np.concatenate(blocks).ravel(), design.T @ np.linalg.solve(total, design)
    means = np.linalg.solve(information, design.T @ np.linalg.solve(total, x))
    return multivariate_normal(design @ means, total).logpdf(x) - np.linalg.slogdet(information / (2 * np.pi))[1] / 2


@quick
@given(seeds, block_sizes, st.integers(1, 3))
def test_predictive_densities_are_ratios_of_dense_likelihoods(seed, sizes, features):
    rng = np.random.default_rng(seed)
    within, between = covariance(rng, features), covariance(rng, features, 1)
    classes = [[rng.normal(size=(size, features)) for size in own] for own in sizes]
    statistics, new = eq.BlockStatistics.from_blocks(classes), rng.normal(size=(3, features))
    blocks, labels = [block for own in classes for block in own], statistics.labels.tolist()
    base = dense_reml(blocks, labels, within, between)
    assert_allclose(eq.log_likelihood(statistics, within, between), base, atol=1e-8)
    candidates = [labels.index(label) for label in range(len(sizes))]
    unseen, known = eq.new_block(statistics, within, between), eq.known_block(statistics, within, between, candidates)
    for label, candidate in enumerate(candidates):
        joined = [np.vstack([block, new]) if h == candidate else block for h, block in enumerate(blocks)]
        expected = (
            dense_reml([*blocks, new], [*labels, label], within, between),
            dense_reml(joined, labels, within, between),
        )
        found = [law.group_log_density(new, np.zeros(3, int))[0, label] for law in (unseen, known)]
        assert_allclose(found, np.array(expected) - base, atol=1e-8)


@quick
@given(seeds, st.integers(1, 30))
def test_statistics_merge_across_any_split(seed, cut):
    rng = np.random.default_rng(seed)
    X, blocks = 1e6 + rng.normal(size=(32, 3)), rng.integers(0, 7, 32)
    whole = eq.BlockStatistics.from_rows(X, blocks % 3, blocks, 3)
    merged = eq.BlockStatistics.merge(
        eq.BlockStatistics.from_rows(X[part], blocks[part] % 3, blocks[part], 3)
        for part in (slice(cut), slice(cut, 32))
    )
    for field in ("ids", "labels", "sizes", "means", "scatter"):
        assert_allclose(getattr(merged, field), getattr(whole, field), atol=1e-7, rtol=0)


def test_statistics_of_many_rows_are_those_of_their_halves():
    rng = np.random.default_rng(0)
    X, blocks = rng.normal(size=(120_000, 3)), rng.integers(0, 9, 120_000)
    halves = [eq.BlockStatistics.from_rows(X[i::2], blocks[i::2] % 2, blocks[i::2]) for i in range(2)]
    whole, merged = eq.BlockStatistics.from_rows(X, blocks % 2, blocks), eq.BlockStatistics.merge(halves)
    assert_allclose(whole.means, merged.means, atol=1e-12)
    assert_allclose(whole.scatter, merged.scatter)


@pytest.mark.parametrize(("method", "seed"), [("ml", 0), ("reml", 1), ("reml", 2)])
def test_scoring_matches_a_generic_maximiser_in_any_units(method, seed):
    rng, lower = np.random.default_rng(seed), np.tril_indices(3)
    sizes = rng.integers(1, 20, (2, 6)).tolist()
    X, labels, groups = eq.simulate(np.zeros((2, 3)), covariance(rng, 3), covariance(rng, 3, 1), sizes, seed)
    statistics = eq.BlockStatistics.from_rows(X, labels, groups)

    def deviance(values):
        roots = np.zeros((2, 3, 3))
        roots[:, *lower] = values.reshape(2, -1)
        return -eq.log_likelihood(statistics, *(roots @ roots.mT), method)

    fit, units = eq.fit_pooled(statistics, method), np.array([1e-8, 1, 1e8])
    assert_allclose(fit.log_likelihood, -minimize(deviance, np.tile(np.eye(3)[lower], 2)).fun, atol=1e-6, rtol=0)
    rescaled = eq.fit_pooled(eq.BlockStatistics.from_rows(X * units, labels, groups), method)
    assert_allclose(rescaled.between / units / units[:, None], fit.between, atol=1e-4)


@quick
@given(seeds, st.lists(st.integers(1, 4), min_size=2, max_size=3))
def test_joint_algebra_and_rule_match_dense_conditioning(seed, sizes):
    rng = np.random.default_rng(seed)
    joint, means = random_joint(rng, sizes), rng.normal(size=(len(sizes), 2))
    assert_allclose(joint.inverse().dense(), np.linalg.inv(joint.dense()), atol=1e-7)
    assert_allclose(joint.log_determinant(), np.linalg.slogdet(joint.dense())[1])
    blocks = [rng.normal(size=(size, 2)) for size in sizes]
    rule, residuals = eq.joint_rule(means, joint, blocks), (np.vstack(blocks) - np.repeat(means, sizes, 0)).ravel()
    for label in range(len(sizes)):
        links = np.hstack(np.repeat(joint.shared[label], sizes, axis=0))
        pull = np.linalg.solve(joint.dense(), links.T).T
        assert_allclose(rule.means[label], means[label] + pull @ residuals, atol=1e-8)
        assert_allclose(rule.covariances[label], joint.within[label] + joint.shared[label, label] - pull @ links.T)


def test_one_replicate_makes_the_joint_rule_free_of_the_cross_covariance():
    joint = random_joint(np.random.default_rng(0), [3, 4])
    blocks = [population[0] for population in eq.simulate_joint(np.zeros((2, 2)), joint, 1)]
    averages = np.array([block.mean(axis=0) for block in blocks])
    rule = eq.joint_rule(averages, joint, blocks, replicates=1)
    assert_allclose(rule.means, averages)
    assert_allclose(rule.covariances, joint.within * (1 + 1 / joint.sizes[:, None, None]))


def test_symmetric_ml_matches_a_generic_maximiser():
    classes = eq.simulate_joint(np.zeros((2, 2)), random_joint(np.random.default_rng(4), [3, 2]), 12)
    general, symmetric = eq.joint_ml(classes), eq.joint_ml(classes, symmetric=True)
    x = np.hstack([(blocks - mean).reshape(12, -1) for blocks, mean in zip(classes, general.means, strict=True)])

    def deviance(values):
        first, second, cross = values.reshape(3, 3)[:, [[0, 1], [1, 2]]]
        dense = eq.JointCovariance.of_two([3, 2], general.covariance.within, [first, second], cross).dense()
        return -multivariate_normal(cov=dense).logpdf(x).sum() if np.linalg.eigvalsh(dense)[0] > 1e-6 else 1e6

    shared = symmetric.covariance.shared
    assert_allclose(shared[0, 1], shared[0, 1].T, atol=1e-12)
    assert_allclose(symmetric.log_likelihood, multivariate_normal(cov=symmetric.covariance.dense()).logpdf(x).sum())
    assert_allclose(symmetric.log_likelihood, -minimize(deviance, [1, 0, 1, 1, 0, 1, 0, 0, 0]).fun, atol=1e-6, rtol=0)
    assert symmetric.log_likelihood < general.log_likelihood - 0.01


def test_simulators_have_the_stated_covariance():
    within, between = np.array([[1, 0.3], [0.3, 1]]), np.array([[0.5, 0], [0, -0.2]])
    X = eq.simulate(np.array([[1, 2]]), within, between, [[3] * 40_000]).X
    assert_allclose(X.mean(axis=0), [1, 2], atol=0.02)
    assert_allclose(np.cov(X.reshape(-1, 6).T), eq.block_matrix(within, between, 3), atol=0.03)
    joint = random_joint(np.random.default_rng(0), [2, 3])
    rows = np.hstack([blocks.reshape(60_000, -1) for blocks in eq.simulate_joint(np.zeros((2, 2)), joint, 60_000)])
    assert_allclose(np.cov(rows.T), joint.dense(), atol=0.08)


def test_the_test_of_zero_correlation_has_uniform_p_values():
    samples = (eq.simulate(np.eye(2), np.eye(2), np.zeros((2, 2)), [[1, 3, 8], [2, 5]], seed) for seed in range(300))
    p_values = [eq.zero_correlation_test(eq.BlockStatistics.from_rows(*sample)).p_value for sample in samples]
    assert kstest(p_values, "uniform").pvalue > 0.01


def test_student_sample_rule():
    block, x = np.random.default_rng(0).normal(size=(8, 3)), np.ones((1, 3))
    law = multivariate_t(block.mean(axis=0), (1 + 1 / 8) * np.cov(block.T) * 7 / 5, df=5)
    assert_allclose(eq.sample_rule_student([block]).log_density(x)[0, 0], law.logpdf(x))


def test_the_rule_is_linear_only_for_equally_large_blocks():
    rng = np.random.default_rng(0)
    parameters, x = (np.eye(2), covariance(rng, 2), covariance(rng, 2)), rng.normal(size=(4, 2))
    rule = eq.known_parameter_rule(*parameters, rng.normal(size=(2, 5, 2)))
    direction, constant = eq.linear_rule(rule, priors=(0.2, 0.8))
    assert_allclose(x @ direction + constant, rule.log_density(x) @ [1, -1] + np.log(0.2 / 0.8))
    with pytest.raises(InputError, match="quadratic"):
        eq.linear_rule(eq.known_parameter_rule(*parameters, [x, x[:2]]))


def test_invalid_covariances_are_refused_with_the_reason():
    one, block = np.eye(1), np.zeros((3, 1))
    with pytest.raises(InputError, match="block of 4"):
        eq.known_parameter_rule(np.zeros((1, 1)), one, -0.3 * one, [block])
    with pytest.raises(InputError, match="too negative for 3"):
        eq.known_parameter_rule(np.zeros((1, 1)), one, -0.2 * one, [block]).group_log_density(block, np.zeros(3, int))
    with pytest.raises(InputError, match="between populations is too large"):
        eq.JointCovariance.of_two([3, 3], [one, one], [one, one], 2 * one).log_determinant()
    with pytest.raises(InputError, match="more than 2"):
        eq.joint_ml(np.random.default_rng(0).normal(size=(2, 2, 3, 1)))
