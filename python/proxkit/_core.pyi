from collections.abc import Sequence
from typing import Any, Self, TypeAlias, TypeVar, final, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from ._run import Controls, Report

_Variable = TypeVar("_Variable", bound=NDArray[np.floating[Any]] | tuple[Any, ...])
_Array: TypeAlias = NDArray[np.floating[Any]]
_Step: TypeAlias = ArrayLike | tuple[_Step, ...]

__version__: str

def _solve(
    method: str, functions: Sequence[Function], x0: Any, controls: Controls
) -> tuple[Any, Report]: ...

@disjoint_base
class Function:
    lipschitz: float | None
    convex: bool
    def __new__(cls, *args: Any, **kwargs: Any) -> Self: ...
    def __getnewargs__(self) -> tuple[()]: ...
    def __call__(self, x: Any) -> float: ...
    def prox(self, x: Any, step: Any = 1.0, out: Any = None) -> Any: ...
    def gradient(self, x: Any) -> Any: ...
    def value_and_prox(self, x: Any, step: _Step = 1.0, out: Any = None) -> tuple[float, Any]: ...
    def value_and_gradient(self, x: Any) -> tuple[float, Any]: ...

@disjoint_base
class _Builtin(Function):
    @overload
    def prox(self, x: _Variable, step: _Step = 1.0, out: _Variable | None = None) -> _Variable: ...
    @overload
    def prox(self, x: ArrayLike, step: _Step = 1.0, out: _Array | None = None) -> _Array: ...
    @overload
    def gradient(self, x: _Variable) -> _Variable: ...
    @overload
    def gradient(self, x: ArrayLike) -> _Array: ...

# Penalties

@final
class NormL1(_Builtin):
    def __new__(cls, lam: float = 1.0, weights: ArrayLike | None = None) -> Self: ...

# Spectral functions

@final
class NuclearNorm(_Builtin):
    def __new__(cls, lam: float = 1.0) -> Self: ...

@final
class IndBallRank(_Builtin):
    def __new__(cls, rank: int) -> Self: ...

# Losses

@final
class SquaredError(_Builtin):
    def __new__(cls, target: ArrayLike, observed: ArrayLike | None = None) -> Self: ...

# Calculus

@final
class SeparableSum(_Builtin):
    def __new__(cls, *fs: Function) -> Self: ...

@final
class OfSum(_Builtin):
    def __new__(cls, f: Function, blocks: int = 2) -> Self: ...
