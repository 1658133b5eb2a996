from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import Delaunay

from vicinal import car


def make_sample(sites=60, labelled=0.7, classes=2, features=2, alpha=1.0, seed=0, patches=False, weights=None, gap=1.0):
    """A draw from the model on a weighted Delaunay graph, with the training sites in random order."""
    rng = np.random.default_rng(seed)
    xy = rng.random((sites, 2))
    if weights is None:
        starts, neighbours = Delaunay(xy).vertex_neighbor_vertices
        one_way = sparse.csr_array((rng.uniform(0.2, 0.8, len(neighbours)), neighbours, starts))
        weights = one_way + one_way.T
    y = (xy[:, 0] * 2 * classes).astype(int) % classes if patches else rng.permutation(sites) % classes
    truth = car.Parameters(alpha, gap * rng.normal(size=(classes, features)), np.eye(features) + 0.3)
    train, test = np.split(rng.permutation(sites), [int(labelled * sites)])
    X = car.simulate(weights, y, truth, seed=seed + 1)
    return SimpleNamespace(W=weights, X=X, y=y, xy=xy, train=train, test=test, truth=truth)


@pytest.fixture(scope="session")
def sample():
    return make_sample
