"""Proximal operators, splitting solvers, robust PCA and matrix completion."""

from ._complete import *  # noqa: F403
from ._completion import *  # noqa: F403
from ._core import *  # noqa: F403  (the function classes)
from ._core import __version__ as __version__
from ._fits import Fit as Fit
from ._labels import Triplets as Triplets
from ._robust import *  # noqa: F403
from ._run import ConvergenceWarning as ConvergenceWarning
from ._run import Result as Result
from ._run import State as State
from ._solvers import *  # noqa: F403
