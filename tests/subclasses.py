"""Functions as a user would write them."""

import numpy as np
import test_driver

import proxkit as pk


class Misfit(test_driver.Misfit):
    """Least squares with a prox too."""

    def prox(self, x, step):
        return x - step * np.linalg.solve(
            np.eye(x.size) + step * self.a.T @ self.a, self.gradient(x)
        )


class Absolute(test_driver.Absolute):
    convex = True


class Cube(pk.Function):
    """A set that declares nothing about itself."""

    def __call__(self, x):
        return 0.0 if np.abs(x).max() <= 1 else np.inf

    def prox(self, x, step):
        return np.clip(x, -1, 1)
