"""Links between places, by distance or by touching. Every link has weight one."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from vicinal.limits import check_limit
from vicinal.threads import thread_count

_TIE = 1 + 1e-9  # distances this close are equal, as on a grid
_MOST_TIES = 12
_SNAP = 1e-12  # of the largest coordinate: gaps this small are rounding, not space
_FEWER_LINKS = "choose fewer neighbours or a shorter distance"


def nearest_links(sites: np.ndarray, count: int, targets: np.ndarray | None = None) -> sparse.csr_array:
    """(targets, sites) links to the `count` nearest sites, and to those that tie with the last of them.

    Without targets, two sites are linked if either is near the other. Keeping ties makes the order of rows immaterial.

    >>> nearest_links(np.array([[0.0], [1.0], [3.0]]), 1).toarray()
    array([[0., 1., 0.],
           [1., 0., 1.],
           [0., 1., 0.]])
    """
    asking = sites if targets is None else targets
    last = min(count + (targets is None), len(sites))
    check_limit("links between sites", len(asking) * last, _FEWER_LINKS)
    tree, pairs, rows = KDTree(sites), [], np.arange(len(asking))
    for spare in 1, _MOST_TIES:
        distances, cols = tree.query(asking[rows], range(1, last + spare + 1), workers=thread_count())
        near = distances <= _TIE * distances[:, [last - 1]]
        pairs.append(np.array([np.repeat(rows, near.sum(axis=1)), cols[near]]))
        rows = rows[near[:, -1]]
    return _links(np.hstack(pairs), len(sites), targets)


def links_within(sites: np.ndarray, reach: float, targets: np.ndarray | None = None) -> sparse.csr_array:
    """(targets, sites) links no longer than `reach`; without targets, among the sites."""
    tree = KDTree(sites)
    asking = tree if targets is None else KDTree(targets)
    check_limit("links between sites", int(asking.count_neighbors(tree, _TIE * reach)), _FEWER_LINKS)
    pairs = asking.sparse_distance_matrix(tree, _TIE * reach, output_type="ndarray")
    return _links(np.array([pairs["i"], pairs["j"]]), len(sites), targets)


def touching_links(sites: np.ndarray, rook: bool, targets: np.ndarray | None = None) -> sparse.csr_array:
    """(targets, sites) links between valid shapes that meet or overlap; for a rook, meeting at points is not enough."""
    import shapely

    asking = sites if targets is None else targets
    snap = _SNAP * np.nanmax(np.abs(shapely.bounds(sites)), initial=0)
    boxes = shapely.box(*(shapely.bounds(asking) + snap * np.array([-1, -1, 1, 1])).T)
    pairs = shapely.STRtree(sites).query(boxes)
    pairs = pairs[:, pairs[0] < pairs[1]] if targets is None else pairs
    shapely.prepare(asking)
    pairs = pairs[:, shapely.dwithin(asking[pairs[0]], sites[pairs[1]], snap)]
    shapely.destroy_prepared(asking)
    if rook:
        one, other = asking[pairs[0]], sites[pairs[1]]
        shared = shapely.length(shapely.intersection(one, other)) > 100 * snap
        # A corner in the middle of another shape's edge lies on that edge only to within rounding.
        one, other = shapely.snap(one[~shared], other[~shared], snap), other[~shared]
        shared[~shared] = shapely.length(shapely.intersection(one, shapely.snap(other, one, snap))) > 100 * snap
        pairs = pairs[:, shared]
    return _links(pairs, len(sites), targets)


def _links(pairs: np.ndarray, site_count: int, targets: np.ndarray | None) -> sparse.csr_array:
    if targets is None:
        pairs = pairs[:, pairs[0] != pairs[1]]
        pairs = np.hstack([pairs, pairs[::-1]])
    shape = (site_count if targets is None else len(targets), site_count)
    return sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), shape).sign()
