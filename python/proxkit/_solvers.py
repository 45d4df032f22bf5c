"""The generic splitting solvers. Their loops run in Rust."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from ._arrays import as_number
from ._core import Function, _solve
from ._run import Options, Result, controlled, summarise

__all__ = ["Solution", "fista", "proximal_gradient"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Result):
    """The result of a generic solver.

    Attributes:
        x: The solution, or the best point so far, with the structure of the start.
    """

    x: Any


class SolverOptions(Options, total=False):
    """The keywords of the generic solvers."""

    step: float | None
    warm_start: Solution | None


def _run(solver: str, functions: Sequence[Function], x0: Any, options: SolverOptions) -> Solution:
    step, warm_start = options.pop("step", None), options.pop("warm_start", None)
    if warm_start is not None:
        if not isinstance(warm_start, Solution):
            raise TypeError(f"warm_start must be a Solution, got {type(warm_start).__name__}")
        x0 = warm_start.x
    with controlled(solver, options) as controls:
        controls.step = None if step is None else as_number(step, "step")
        x, report = _solve(solver, functions, x0, controls)
    return Solution(x=x, **summarise(solver, report))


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
