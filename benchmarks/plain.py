"""Proxes at step 1 as a NumPy user would write them, for the functions that pyproximal lacks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special

from .problems import Matrix, soft


def simplex_level(x: Matrix, total: float) -> Any:
    """The θ with Σ max(x − θ, 0) = total, along the last axis."""
    sums = np.cumsum(np.sort(x)[..., ::-1], axis=-1)
    return ((sums - total) / np.arange(1, x.shape[-1] + 1)).max(axis=-1, keepdims=True)


def norm_linf(x: Matrix, lam: float) -> Matrix:
    level = np.maximum(simplex_level(np.abs(x), lam), 0)
    return np.clip(x, -level, level)


def group_norm(x: Matrix, lam: float, groups: NDArray[np.int64]) -> Matrix:
    norms = np.sqrt(np.bincount(groups, x * x))
    return x * (1 - lam / np.maximum(norms, lam))[groups]


def slope(x: Matrix, lams: Matrix) -> Matrix:
    order, z = np.argsort(-np.abs(x)), np.empty_like(x)
    z[order] = optimize.isotonic_regression(np.abs(x)[order] - lams, increasing=False).x
    return np.copysign(np.maximum(z, 0), x)


def sum_largest(x: Matrix, k: int) -> Matrix:
    pivot = np.partition(x, -k)[-k]
    level = optimize.brentq(lambda t: np.clip(x - t, 0, 1).sum() - k, pivot - 1, pivot + 1)
    return x - np.clip(x - level, 0, 1)


def neg_entropy(x: Matrix) -> Matrix:
    return special.wrightomega(x - 1)


def logistic(x: Matrix, y: Matrix) -> Matrix:
    z = margin = x * y
    for _ in range(4):
        share = special.expit(-z)
        z = z + (share + margin - z) / (1 + share * (1 - share))
    return z * y


def cone(x: Matrix) -> Matrix:
    radius = np.linalg.norm(x[1:])
    if radius <= x[0]:
        return x.copy()
    mean = max((x[0] + radius) / 2, 0)
    z = x * (mean / radius)
    z[0] = mean
    return z


def toeplitz(x: Matrix) -> Callable[[], Matrix]:
    rows, cols = x.shape
    index = np.arange(cols) - np.arange(rows)[:, None] + rows - 1
    counts = np.bincount(index.ravel())
    return lambda: (np.bincount(index.ravel(), x.ravel()) / counts)[index]


def of_singular_values(x: Matrix, change: Callable[[Matrix], Matrix]) -> Matrix:
    u, s, vt = np.linalg.svd(x, full_matrices=False)
    return (u * change(s)) @ vt


def of_eigenvalues(x: Matrix, change: Callable[[Matrix], Matrix]) -> Matrix:
    values, vectors = np.linalg.eigh((x + x.T) / 2)
    return (vectors * change(values)) @ vectors.T


def neg_log(x: Matrix) -> Matrix:
    return (x + np.sqrt(x * x + 4)) / 2


def fused_lasso(x: Matrix, l1: float, tv: float) -> Callable[[], Matrix]:
    import pyproximal

    variation = pyproximal.TV(x.shape, tv)
    return lambda: soft(variation.prox(x, 1.0), l1)


def towards_ball(x: Matrix, share: Callable[[float], float]) -> Matrix:
    """Moves x a `share` of its distance towards the unit ball."""
    gap = x / max(np.linalg.norm(x), 1) - x
    return x + share(np.linalg.norm(gap)) * gap


def eigh(x: Matrix) -> Callable[[], Any]:
    symmetric = x + x.T
    return lambda: linalg.eigh(symmetric, driver="evd", check_finite=False)
