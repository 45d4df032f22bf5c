"""Inputs long enough for threads and the long-input routes, checked by optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import map_spectrum, soft, with_spectrum
from scipy import optimize, special

import proxkit as pk

N = 200_003
RNG = np.random.default_rng(0)
PATTERNS = {
    "noise": RNG.standard_normal(N),
    "rising": np.linspace(-3, 3, N),
    "falling": np.linspace(3, -3, N),
    "constant": np.full(N, 0.7),
    "sawtooth": np.arange(N) % 100 / 30,
    "geometric": np.geomspace(1e-150, 1e3, N),
    "near ties": 1 + 1e-13 * RNG.standard_normal(N),
    "one spike": np.r_[0.6, np.full(N - 1, 1e-7)],
}
each_pattern = pytest.mark.parametrize("x", PATTERNS.values(), ids=PATTERNS)


@each_pattern
@pytest.mark.parametrize("total", [1, N / 10])
def test_simplex_and_l1_ball(x, total):
    z = pk.IndSimplex(total).prox(x)
    assert z.sum() == pytest.approx(total, rel=1e-13)
    assert_allclose(z, np.maximum(x - np.median((x - z)[z > 0]), 0), atol=1e-9)
    for f in (
        pk.IndSimplex(total),
        pk.IndBallL1(total),
        pk.IndSphereL2(total),
        pk.IndHyperplane(1, total),
    ):
        assert f(f.prox(x)) == f(f.prox(x.astype("f4"))) == 0
    assert_allclose(pk.NormLinf(total).prox(x) + pk.IndBallL1(total).prox(x), x, atol=1e-9)


@each_pattern
def test_selection(x):
    k = N // 7
    kept = np.argsort(-np.abs(x), kind="stable")[:k]
    assert_array_equal(pk.IndBallL0(k).prox(x), np.where(np.isin(np.arange(N), kept), x, 0))
    value, z = pk.SumLargest(k, 0.5).value_and_prox(x)
    # What the prox takes is a subgradient: within its bounds, and tight at z.
    assert (x - z).sum() == pytest.approx(0.5 * k, rel=1e-10)
    assert -1e-12 <= (x - z).min() <= (x - z).max() <= 0.5 + 1e-12
    assert (x - z) @ z == pytest.approx(value, rel=1e-9, abs=1e-9)


@each_pattern
def test_pooling(x):
    def rising(y):
        return optimize.isotonic_regression(y).x

    assert_allclose(pk.IndIsotonic().prox(x), rising(x), atol=1e-10)
    lams, order = np.linspace(1, 0.01, N), np.argsort(-np.abs(x))
    expected = np.maximum(-rising(lams - np.abs(x[order])), 0) * np.sign(x[order])
    assert_allclose(pk.SLOPE(lams).prox(x)[order], expected, atol=1e-10)


@each_pattern
@pytest.mark.parametrize("lam", [0.3, 300, 1e30])
def test_total_variation(x, lam):
    z = pk.TotalVariation1D(lam).prox(x)
    dual, jumps = np.cumsum(z - x), np.diff(z)
    assert dual[-1] == pytest.approx(0, abs=1e-5)
    assert np.abs(dual).max() <= lam + 1e-5
    moving = np.abs(jumps) > 1e-9
    assert_allclose(dual[:-1][moving], lam * np.sign(jumps[moving]), atol=1e-5)


@pytest.mark.parametrize("shape", [(301, 250), (1, 300), (300, 1)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_total_variation_of_stripes_is_that_of_a_line(rng, shape, dtype):
    line = rng.standard_normal(max(shape))
    stripes, expected = (
        np.broadcast_to(y[:, None] if shape[0] > 1 else y, shape)
        for y in (line, pk.TotalVariation1D(0.5).prox(line))
    )
    assert_allclose(pk.TotalVariation2D(0.5).prox(stripes.astype(dtype)), expected, atol=5e-3)


def test_scattered_groups_and_long_diagonals(rng):
    x, groups = PATTERNS["noise"], rng.integers(0, 5000, N)
    factors = np.maximum(1 - 6 / np.sqrt(np.bincount(groups, x * x)), 0)
    assert_allclose(pk.GroupNormL2(6, groups).prox(x), x * factors[groups], atol=1e-13)
    x, index = x[:200_000].reshape(500, 400), np.add.outer(np.arange(500), np.arange(400))
    means = np.bincount(index.ravel(), x.ravel()) / np.bincount(index.ravel())
    assert_allclose(pk.IndHankel().prox(x), means[index], atol=1e-13)
    assert_allclose(pk.IndToeplitz().prox(x[::-1]), means[index][::-1], atol=1e-13)


@pytest.mark.parametrize("step", [1e-9, 0.5, 4, 4.1, 50, 1e9])
def test_transcendental_proxes_solve_their_equations(step):
    sizes = np.geomspace(1e-9, 1e12, 3000)
    x = np.r_[-sizes, 0, sizes, step * np.linspace(-1.5, 0.5, 999)]
    z = pk.LogisticLoss(1).prox(x, step)
    pull = step * special.expit(-z)
    assert (
        np.abs(z - x - pull) <= 4e-15 * (np.abs(x) + pull * (1 + np.abs(z)) + step * 1e-3)
    ).all()
    assert_allclose(pk.LogisticLoss(1).gradient(x), -special.expit(-x), rtol=2e-15, atol=1e-300)
    expected = step * special.wrightomega(x / step - 1 - np.log(step))
    assert_allclose(pk.NegEntropy().prox(x, step), expected, rtol=1e-12, atol=1e-290)


@pytest.mark.parametrize("shape", [(90, 60), (60, 90), (61, 60), (300, 1)])
@pytest.mark.parametrize("decades", [0, 1, 5, 16])
@pytest.mark.parametrize("share", [0.5, 1e-3, 1e-8])
def test_spectral_maps_keep_their_accuracy_on_any_spectrum(rng, shape, decades, share):
    values = np.logspace(0, -decades, min(shape))
    x = with_spectrum(rng, shape, values)
    for matrix, vector in [
        (pk.IndBallNuclear((1 - share) * values.sum()), pk.IndBallL1((1 - share) * values.sum())),
        (pk.SpectralNorm(share), pk.NormLinf(share)),
        (pk.SingularValues(pk.MCP(share, 1.5)), pk.MCP(share, 1.5)),
    ]:
        assert_allclose(matrix.prox(x), map_spectrum(x, vector.prox), rtol=0, atol=1e-10)
        assert matrix(matrix.prox(x.astype("f4"))) < np.inf
    expected = map_spectrum(x, lambda s: soft(s, share))
    assert_allclose(
        pk.WeightedNuclearNorm(np.full(min(shape), share)).prox(x), expected, rtol=0, atol=1e-10
    )
    tall = x if shape[0] > shape[1] else x.T
    for held in (tall, tall.astype("f4")):
        assert pk.IndStiefel()(pk.IndStiefel().prox(held)) == 0
