"""What a call does with its arguments: layouts, dtypes, `out`, tuples and refusals."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from references import layouts, one_spike, soft, threshold_svd

import proxkit as pk

WEIGHTS = np.arange(30.0).reshape(6, 5) / 30
FUNCTIONS = [
    pk.NormL1(0.5),
    pk.NormL1(0.5, weights=WEIGHTS),
    pk.NuclearNorm(1.5),
    pk.IndBallRank(2),
    pk.SquaredError(WEIGHTS, observed=WEIGHTS > 0.3),
]
each_function = pytest.mark.parametrize("f", FUNCTIONS, ids=lambda f: type(f).__name__)
SPLIT = pk.SeparableSum(pk.NormL1(0.5), pk.NuclearNorm(2.5))


def close(a, b):
    np.testing.assert_allclose(a, b, atol=1e-12)


@each_function
def test_layout_does_not_matter(rng, f):
    x = rng.standard_normal((6, 5))
    for held in layouts(x).values():
        close(f.prox(held, 0.7), f.prox(x, 0.7))
        assert f(held) == pytest.approx(f(x))
    broadcast = np.broadcast_to(x[0], x.shape)
    close(f.prox(broadcast), f.prox(broadcast.copy()))


@each_function
@pytest.mark.parametrize("layout", ["row-major", "column-major", "strided", "byte-swapped"])
def test_in_place_equals_out_of_place(rng, f, layout):
    x = rng.standard_normal((6, 5))
    held = layouts(x).get(layout, x.copy())
    value, result = f.value_and_prox(held, 0.7, out=held)
    assert result is held
    close(held, f.prox(x, 0.7))
    assert value == pytest.approx(f(held))


@each_function
def test_out_may_overlap_the_input(rng, f):
    memory = rng.standard_normal((7, 5))
    expected = f.prox(memory[:-1])
    close(f.prox(memory[:-1], out=memory[1:]), expected)


@each_function
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("f4", "f4"),
        ("f2", "f4"),
        ("f8", "f8"),
        ("i1", "f8"),
        ("u8", "f8"),
        ("?", "f8"),
        ("O", "f8"),
    ],
)
def test_result_dtype(rng, f, given, expected):
    x = rng.integers(0, 9, (6, 5)).astype(given)
    result = f.prox(x)
    assert result.dtype == expected
    np.testing.assert_allclose(result, f.prox(x.astype(float)), atol=1e-4)


def test_soft_threshold_with_weights_and_a_step_per_entry(rng):
    x, steps, weights = rng.standard_normal(300_001), rng.random(300_001) + 0.1, rng.random(300_001)
    weights[:2] = 0, np.inf
    value, z = pk.NormL1(0.5, weights).value_and_prox(x, steps)
    close(z, soft(x, 0.5 * weights * steps))
    assert (z[0], z[1]) == (x[0], 0)
    assert value == pytest.approx(0.5 * weights[2:] @ np.abs(z[2:]))
    assert pk.NormL1(0.5, weights)(x) == np.inf


def test_entrywise_prox_passes_nan_through():
    np.testing.assert_array_equal(pk.NormL1().prox([np.nan, np.inf, 3]), [np.nan, np.inf, 2])


def test_every_spelling_of_a_missing_target():
    x, target, seen = np.zeros((1, 3)), np.array([[1.0, 2, 3]]), np.array([[True, False, True]])
    for f in [
        pk.SquaredError([[1, np.nan, 3]]),
        pk.SquaredError([[1, None, 3]]),
        pk.SquaredError([[1, np.inf, 3]], observed=seen),
        pk.SquaredError(target, observed=seen.astype(float)),
        pk.SquaredError(np.ma.masked_array(target, ~seen)),
        pk.SquaredError(pd.DataFrame([[1, pd.NA, 3]], dtype="Int64")),
    ]:
        value, gradient = f.value_and_gradient(x)
        assert value == 5
        close(gradient, [[-1, 0, -3]])
        close(f.prox(x, 3), [[0.75, 0, 2.25]])


def test_nested_blocks_with_a_step_each(rng):
    a, b, c = rng.standard_normal(4), rng.standard_normal((3, 2)), rng.standard_normal((5, 6))
    f = pk.SeparableSum(pk.NormL1(), SPLIT)
    value, (a2, (b2, c2)) = f.value_and_prox((a.astype("f4"), (b, c)), (0.1, (b**2, 0.3)))
    assert (a2.dtype, b2.dtype) == ("f4", "f8")
    np.testing.assert_allclose(a2, soft(a, 0.1), atol=1e-6)
    close(b2, soft(b, 0.5 * b**2))
    close(c2, threshold_svd(c, 0.75))
    assert value == pytest.approx(f((a2, (b2, c2))))


def test_blocks_in_place_and_swapped(rng):
    s, low = rng.standard_normal((2, 6, 5))
    expected = SPLIT.prox((s, low), 0.5)
    SPLIT.prox((s, low), 0.5, out=(low, s))
    close((low, s), expected)


def test_of_sum(rng):
    m, a, b, c = rng.standard_normal((4, 6, 5))
    f = pk.OfSum(pk.SquaredError(m), blocks=3)
    value, gradient = f.value_and_gradient((a, b, c))
    assert value == pytest.approx(0.5 * np.sum((a + b + c - m) ** 2))
    close(gradient, [a + b + c - m] * 3)
    assert f.lipschitz == 3
    z = f.prox((a, b, c), 0.7)
    close(np.array((a, b, c)) - z, 0.7 * np.array(f.gradient(z)))


@pytest.mark.parametrize("bad", [np.inf, np.nan])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("f", [pk.NuclearNorm(), pk.IndBallRank(1), pk.IndBallRank(10)], ids=repr)
def test_a_non_finite_entry_is_named(f, order, bad):
    x = np.array(one_spike(), order=order)
    x[4, 7] = bad
    out = np.full_like(x, 5)
    for call in (f, lambda x: f.prox(x, out=out)):
        with pytest.raises(ValueError, match=r"^x .*\(4, 7\)"):
            call(x)
    assert (out == 5).all()


ONES = np.ones((3, 3))


@pytest.mark.parametrize(
    ("x", "step", "message"),
    [
        ((ONES, ONES * np.inf), 1, "^x .*inf"),
        ((ONES, ONES), -1, "^step"),
        ((ONES, ONES), 0, "^step"),
        ((ONES, ONES), np.nan, "^step"),
        ((ONES, ONES), "1", "^step"),
        ((ONES, ONES), (1, 1, 1), "^step"),
        ((ONES, ONES), (1, ONES), "^step"),
        ((ONES, ONES), (-ONES, 1), "^step"),
        ((ONES, ONES), (np.ones(2), 1), "^step"),
        ((ONES, ONES * 1j), 1, "^x .*complex"),
        ((ONES, "text"), 1, "^x .*text"),
        ((ONES, None), 1, "^x .*NoneType"),
        ((ONES, [[1], [1, 2]]), 1, "^x "),
        ((ONES, ONES.astype("f4")), 1, "^out .*float32"),
        ((ONES, np.ones((3, 4))), 1, "^out .*shape"),
    ],
)
def test_a_refused_call_writes_nothing(x, step, message):
    out = (np.full((3, 3), 5.0), np.full((3, 3), 5.0))
    with pytest.raises((ValueError, TypeError), match=message):
        SPLIT.prox(x, step, out=out)
    assert (np.array(out) == 5).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pk.NormL1(-1), "^lam"),
        (lambda: pk.NormL1("1"), "^lam"),
        (lambda: pk.NormL1([1, 2]), "^lam"),
        (lambda: pk.NuclearNorm(np.nan), "^lam"),
        (lambda: pk.NormL1(1, [1, -1]), r"^weights .*\(1,\)"),
        (lambda: pk.NormL1(1, [1, 1]).prox(ONES), "weights"),
        (lambda: pk.IndBallRank(-1), "^rank"),
        (lambda: pk.IndBallRank(1.5), "^rank"),
        (lambda: pk.SquaredError([1, np.inf]), "^target"),
        (lambda: pk.SquaredError([1, 2], observed=[True]), "^observed"),
        (lambda: pk.SquaredError([1, 2], observed=[0.5, 1]), "^observed"),
        (lambda: pk.OfSum(pk.NormL1(), 0), "^blocks"),
        (lambda: pk.OfSum(len), "^f must be"),
        (lambda: pk.OfSum(pk.NormL1())((ONES, ONES[0])), "^x .*one shape"),
        (lambda: pk.NuclearNorm().prox(ONES[0]), "^x .*matrix"),
        (lambda: pk.NuclearNorm().gradient(ONES), "NuclearNorm has no gradient"),
        (lambda: SPLIT.prox((ONES,)), "^x .*2 blocks"),
        (lambda: SPLIT.prox(ONES), "^x .*2 blocks"),
        (lambda: SPLIT.prox((ONES, ONES), out=(ONES.copy(),) * 2), "out .*overlap"),
        (lambda: pk.NormL1().prox(ONES, out=ONES.tolist()), "^out"),
        (lambda: pk.NormL1().prox(ONES, out=layouts(ONES)["read-only"]), "^out .*writeable"),
    ],
)
def test_a_bad_call_names_its_argument(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_deep_nesting_is_refused():
    x, f = ONES, pk.NormL1()
    for _ in range(32):
        x, f = (x,), pk.SeparableSum(f)
    assert f(x) == 9
    with pytest.raises(ValueError, match="nested more than 32"):
        pk.NormL1()((x,))
    with pytest.raises(ValueError, match="nested more than 32"):
        pk.SeparableSum(f)


def test_an_input_beyond_memory_is_refused():
    with pytest.raises(MemoryError):
        pk.NuclearNorm().prox(np.broadcast_to(1.0, (10**7, 10**7)))


@each_function
def test_functions_are_immutable_values(rng, f):
    x = rng.standard_normal((6, 5))
    for twin in (pickle.loads(pickle.dumps(f)), copy.deepcopy(f)):
        np.testing.assert_array_equal(twin.prox(x), f.prox(x))
    with pytest.raises(AttributeError):
        f.lam = 2


def test_a_function_keeps_its_own_copy():
    target = np.ones(3)
    f = pk.SquaredError(target)
    target[:] = 7
    assert f(np.ones(3)) == 0


def test_functions_print_as_their_constructor_call():
    assert repr(SPLIT) == "SeparableSum(NormL1(0.5), NuclearNorm(2.5))"
    assert repr(pk.OfSum(pk.IndBallRank(3))) == "OfSum(IndBallRank(3), blocks=2)"


def test_threads_share_one_function(rng):
    f, inputs = pk.NuclearNorm(20), rng.standard_normal((16, 200, 150))
    with ThreadPoolExecutor(4) as pool:
        close(list(pool.map(f.prox, inputs)), [threshold_svd(x, 20) for x in inputs])
