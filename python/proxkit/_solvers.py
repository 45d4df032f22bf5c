"""The generic splitting solvers. Their loops run in Rust."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from ._arrays import Floats, as_number
from ._core import Function, _solve
from ._maps import FiniteDifferences, LinearMap
from ._run import Options, Result, controlled, summarise

__all__ = [
    "FiniteDifferences",
    "Solution",
    "admm",
    "davis_yin",
    "fista",
    "panoc",
    "primal_dual",
    "proximal_gradient",
]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Result):
    """The result of a generic solver.

    Attributes:
        x: The solution, or the best point so far, with the structure of the start.
        dual: The multipliers of `admm`, `davis_yin` or `primal_dual`, flat: a subgradient of g at
            x, or for `primal_dual` of h at Ax. None for the other solvers.
        step: The step that one of those three had tuned itself to.
    """

    x: Any
    dual: Floats | None = None
    step: float | None = None


class SolverOptions(Options, total=False):
    """The keywords of the generic solvers."""

    step: float | None
    warm_start: Solution | None


def _run(
    solver: str,
    functions: Sequence[Function],
    x0: Any,
    options: SolverOptions,
    A: LinearMap | None = None,
) -> Solution:
    step, warm_start = options.pop("step", None), options.pop("warm_start", None)
    if not isinstance(warm_start, Solution | None):
        raise TypeError(f"warm_start must be a Solution, got {type(warm_start).__name__}")
    start = (warm_start.x, warm_start.dual, warm_start.step) if warm_start else (x0, None, None)
    with controlled(solver, options) as controls:
        controls.step = None if step is None else as_number(step, "step")
        x, dual, step, report = _solve(solver, functions, A, start, controls)
    return Solution(x=x, dual=dual, step=step, **summarise(solver, report))


def proximal_gradient(
    f: Function, g: Function, x0: Any, **options: Unpack[SolverOptions]
) -> Solution:
    """Minimises f + g from `x0`, for a smooth `f` and a `g` with a prox.

    The step is `step`, or 1/`f.lipschitz`, or found by backtracking. The other keywords are `tol`,
    `max_iter`, `time_limit`, `warm_start`, `progress`, `threads`, `seed` and `callback`.
    """
    return _run("proximal_gradient", (f, g), x0, options)


def fista(f: Function, g: Function, x0: Any, **options: Unpack[SolverOptions]) -> Solution:
    """`proximal_gradient` with momentum, which restarts when it points uphill.

    If `f` or `g` is not convex, the objective never rises.
    """
    return _run("fista", (f, g), x0, options)


def panoc(f: Function, g: Function, x0: Any, **options: Unpack[SolverOptions]) -> Solution:
    """`proximal_gradient` with L-BFGS directions: fewer iterations when f is ill-conditioned."""
    return _run("panoc", (f, g), x0, options)


def admm(f: Function, g: Function, x0: Any, **options: Unpack[SolverOptions]) -> Solution:
    """Minimises f + g from `x0`, where both have a prox, with a penalty that tunes itself.

    The point returned comes from the prox of `g`, so it has the exact zeros or meets the constraint
    of `g`. A `step` fixes the penalty at 1/`step`.
    """
    return _run("admm", (f, g), x0, options)


def davis_yin(
    f: Function, g: Function, h: Function, x0: Any, **options: Unpack[SolverOptions]
) -> Solution:
    """Minimises f + g + h from `x0`, for a smooth `f`, and `g` and `h` with a prox.

    The point returned comes from the prox of `g`. It meets a constraint in `h` to the tolerance.
    """
    return _run("davis_yin", (f, g, h), x0, options)


def primal_dual(
    f: Function, g: Function, h: Function, A: LinearMap, x0: Any, **options: Unpack[SolverOptions]
) -> Solution:
    """Minimises f(x) + g(x) + h(Ax) from `x0`, for a smooth `f`, and `g` and `h` with a prox.

    This is the method of Condat and Vũ, and of Chambolle and Pock if `f` is `Zero()`. The point
    returned comes from the prox of `g`. A `step` fixes the primal step, which sets the dual one.
    """
    return _run("primal_dual", (f, g, h), x0, options, A)
