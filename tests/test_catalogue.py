"""What every function must do, checked on each row of `catalogue.ROWS`."""

import pickle

import numpy as np
import pytest
from catalogue import ROWS
from numpy.testing import assert_allclose, assert_array_equal
from references import layouts

import proxkit as pk

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
# They lie in every regime of the nonconvex penalties' rows.
STEPS = (0.3, 1.1, 3.5, 6.0)


def rows(keep=lambda row: row.has_prox):
    return pytest.mark.parametrize("row", [r for r in ROWS if keep(r)], ids=lambda row: row.name)


def in_domain(row, rng):
    return row.prox(row.draw(rng), 1.0) if row.has_prox else row.draw(rng)


def test_every_exported_function_has_a_row():
    exported = {
        name
        for name, kind in vars(pk).items()
        if isinstance(kind, type) and issubclass(kind, pk.Function) and kind is not pk.Function
    }
    assert exported == {row.name for row in ROWS}


@rows()
def test_prox_and_its_value_match_the_reference(row, rng):
    for step in STEPS[::2] if row.model else STEPS * 3:
        x = row.draw(rng)
        value, z = row.f.value_and_prox(row.held(x), step)
        assert_allclose(z, row.reference_prox(x, step), atol=1e-4 if row.model else 2e-6)
        assert value == pytest.approx(row.reference_value(np.asarray(z)), abs=1e-8)
        assert value == pytest.approx(row.f(z), abs=1e-9)
        assert_array_equal(row.prox(x, step), z)


@rows(lambda row: True)
def test_value_and_convexity_match_the_reference(row, rng):
    x = row.draw(rng)
    assert row.f(row.held(x)) == pytest.approx(row.reference_value(x), abs=1e-8)
    assert row.f.convex == (row.model is not None)


@rows(lambda row: row.has_prox and row.model)
def test_a_convex_prox_is_optimal_and_firmly_nonexpansive(row, rng):
    for step in STEPS * 3:
        x, y = row.draw(rng), row.draw(rng)
        y = x + 10.0 ** rng.integers(-6, 1) * y
        p, q = row.prox(x, step), row.prox(y, step)
        assert np.vdot(p - q, p - q) <= np.vdot(p - q, x - y) + 1e-11
        assert row.f(row.held(q)) >= row.f(row.held(p)) + np.vdot(x - p, q - p) / step - 1e-10


@rows(lambda row: row.has_prox and row.model)
def test_moreau_identity_and_fenchel_equality(row, rng):
    x, conjugate = row.draw(rng), pk.Conjugate(row.f)
    p, y = row.prox(x, 0.7), row.prox(x / 0.7, 1 / 0.7, conjugate)
    assert_allclose(p + 0.7 * y, x, atol=1e-7)
    assert conjugate(row.held(y)) == pytest.approx(np.vdot(p, y) - row.f(row.held(p)), abs=1e-6)


@rows(lambda row: row.smooth)
def test_gradient_matches_finite_differences(row, rng):
    x, other = in_domain(row, rng), in_domain(row, rng)
    value, gradient = row.f.value_and_gradient(row.held(x))
    assert value == pytest.approx(row.f(row.held(x)))
    assert_array_equal(row.f.gradient(row.held(x)), gradient)
    for _ in range(4):
        d = 1e-6 * row.draw(rng)
        d = d + d.T if row.symmetric else d
        change = (row.f(row.held(x + d)) - row.f(row.held(x - d))) / 2
        assert np.vdot(gradient, d) == pytest.approx(change, rel=1e-5, abs=1e-13)
    if row.f.lipschitz is not None:
        change = np.linalg.norm(np.subtract(row.f.gradient(row.held(other)), gradient))
        assert change <= row.f.lipschitz * np.linalg.norm(other - x) + 1e-12


@rows(lambda row: not (row.smooth and row.has_prox))
def test_a_missing_operation_is_a_type_error(row, rng):
    with pytest.raises(TypeError, match="prox" if row.smooth else "has no gradient"):
        (row.f.prox if row.smooth else row.f.gradient)(row.held(row.draw(rng)))


@rows()
def test_in_place_and_into_another_array(row, rng):
    x = row.draw(rng)
    expected, out = row.prox(x, 0.7), np.empty_like(x)
    row.f.prox(row.held(x), 0.7, out=row.held(out))
    row.f.prox(row.held(x), 0.7, out=row.held(x))
    assert_array_equal(out, expected)
    assert_array_equal(x, expected)


@rows()
def test_layout_does_not_matter_even_with_ties(row, rng):
    x = np.round(row.draw(rng))
    x.flat[0] = 0.25
    expected = row.prox(x, 0.7)
    if x.ndim == 2:
        held = layouts(x).values()
    else:
        held = [layouts(x[None])[name][0] for name in layouts(x[None])]
    for same in held:
        assert_allclose(row.prox(same, 0.7), expected, atol=1e-7)
        assert row.f(row.held(same)) == pytest.approx(row.f(row.held(x)))
    broadcast = np.broadcast_to(x[0], x.shape)
    assert_allclose(row.prox(broadcast, 0.7), row.prox(broadcast.copy(), 0.7), atol=1e-12)


@rows()
def test_ties_and_zeros_reach_the_least_cost(row, rng):
    def cost(z):
        return row.reference_value(z) + np.sum((z - x) ** 2) / 2

    x = np.sign(row.draw(rng))
    reference = row.reference_prox(x, 1.0)
    if row.model:
        assert_allclose(row.prox(x, 1.0), reference, atol=1e-4)
    else:
        assert cost(row.prox(x, 1.0)) <= cost(reference) + 1e-9
    for same in (0 * x, 0 * x + 1):
        assert np.isfinite(row.f(row.held(row.prox(same, 1.0))))


@rows(lambda row: True)
def test_float32_agrees_with_float64(row, rng):
    x = row.draw(rng).astype("f4")
    if row.has_prox:
        assert row.prox(x, 0.7).dtype == "f4"
        assert_allclose(row.prox(x, 0.7), row.prox(x.astype("f8"), 0.7), atol=1e-4)
        x = row.prox(x, 0.7)
        assert np.isfinite(row.f(row.held(x)))
    if row.smooth:
        single, double = (np.asarray(row.f.gradient(row.held(z))) for z in (x, x.astype("f8")))
        assert single.dtype == "f4"
        assert_allclose(single, double, rtol=1e-4, atol=1e-4)


@rows(lambda row: row.has_prox and row.degree is not None)
@pytest.mark.parametrize(
    ("dtype", "exponent"), [("f8", 600), ("f8", -600), ("f4", 80), ("f4", -80)]
)
def test_extreme_scales(row, rng, dtype, exponent):
    x, s = row.draw(rng).astype(dtype), 2.0 ** (exponent // (1 if row.degree else 2))
    z = row.prox(x * s, 0.7 * s ** (2 - row.degree), row.make(s))
    assert_allclose(z / s, row.prox(x, 0.7), atol=1e-7 if dtype == "f8" else 1e-4)


@rows(
    lambda row: (
        row.name.startswith("Ind") or row.f(row.held(row.draw(np.random.default_rng(0)))) == np.inf
    )
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_set_accepts_its_own_projection_from_any_distance(row, rng, dtype):
    if row.name in ("NegLog", "NegEntropy", "LogDetLoss", "Conjugate"):
        sizes = [(1.0, 1.0)]
    else:
        sizes = [(size, far) for size in (1e-12, 1.0, 1e12) for far in (1e-12, 1, 1e3, 1e12)]
    for size, far in sizes:
        f = row.make(size)
        for x in (row.draw(rng), 1 + 1e-3 * row.draw(rng)):
            assert np.isfinite(f(f.prox(row.held((far * x).astype(dtype))))), (size, far)


@rows()
def test_empty_input_is_answered_or_refused(row):
    x = np.zeros((row.blocks, 0) if row.blocks else (0,) * len(row.shape))
    try:
        value, z = row.f.value_and_prox(row.held(x))
    except ValueError as error:
        message = str(error)
    else:
        message = "x "
        assert (value, row.f(z), np.shape(z)) == (0, 0, x.shape)
    assert "x " in message


@rows(lambda row: row.entrywise)
def test_an_entrywise_prox_takes_a_step_per_entry_and_passes_nan(row, rng):
    x, steps = row.draw(rng), rng.choice(STEPS, row.shape)
    assert_allclose(
        row.prox(x, steps), [row.prox(x, t)[i] for i, t in enumerate(steps)], atol=1e-14
    )
    expected = row.prox(x, 1.0)
    x[2] = expected[2] = np.nan
    assert_array_equal(row.prox(x, 1.0), expected)


@rows()
def test_a_refused_call_names_its_argument_and_writes_nothing(row, rng):
    x = row.draw(rng)
    calls = [(x, -1.0, "^step"), (x, np.nan, "^step"), (x * 1j, 1.0, "^x ")]
    if not row.entrywise and row.name not in ("OfSum", "AlongAxis"):
        for bad in (np.nan, np.inf):
            calls.append((np.where(x == x.flat[-1], bad, x), 1.0, "^x must be finite"))
        calls.append((x, row.held(np.ones_like(x)), "^step"))
    for given, step, message in calls:
        out = np.full_like(x, 5)
        with pytest.raises((ValueError, TypeError), match=message):
            row.f.prox(row.held(given), step, out=row.held(out))
        assert (out == 5).all()


@rows(lambda row: True)
def test_pickle_and_repr_give_the_same_function(row, rng):
    x, twins = row.held(in_domain(row, rng)), [pickle.loads(pickle.dumps(row.f))]
    with np.printoptions(precision=17):
        text = repr(row.f)
    assert text.startswith(f"{row.name}(")
    if "<" not in text:
        twins.append(eval(text, {**vars(pk), "array": np.array}))
    for twin in twins:
        assert twin(x) == pytest.approx(row.f(x), abs=1e-12)
