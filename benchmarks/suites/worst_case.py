"""The proxes that sort, select or pool, on inputs that make careless versions quadratic."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import proxkit as pk

from ..harness import Case
from ..problems import Matrix

N = 10**6
PATTERNS: dict[str, Callable[[], Matrix]] = {
    "rising": lambda: np.linspace(-3, 3, N),
    "falling": lambda: np.linspace(3, -3, N),
    "constant": lambda: np.full(N, 0.7),
    "sawtooth": lambda: np.arange(N) % 1000 / 300,
    "geometric": lambda: np.geomspace(1e-150, 1e3, N),
    "parabola": lambda: np.linspace(-2, 2, N) ** 2,
}
FUNCTIONS: list[Callable[[], pk.Function]] = [
    lambda: pk.IndSimplex(N / 10),
    lambda: pk.IndBallL0(N // 10),
    lambda: pk.SumLargest(N // 10),
    lambda: pk.SLOPE(np.linspace(2, 0.1, N)),
    lambda: pk.IndIsotonic(),
    lambda: pk.TotalVariation1D(100),
]


def cases(data: Path | None) -> Iterator[Case]:
    noise = np.random.default_rng(0).standard_normal(N)
    for f in (make() for make in FUNCTIONS):
        for name, pattern in PATTERNS.items():
            contenders = {
                "proxkit": lambda x, f=f: partial(f.prox, x),
                "(on noise)": lambda x, f=f: partial(f.prox, noise),
            }
            yield Case(f"`{type(f).__name__}`, 10⁶, {name}", pattern, contenders, lambda *_: "")
