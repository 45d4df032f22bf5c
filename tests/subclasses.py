"""Functions as a user would write them."""

import numpy as np
from references import soft

import proxkit as pk


class Misfit(pk.Function):
    convex = True

    def __init__(self, a, b):
        self.a, self.b = a, b

    def __call__(self, x):
        return 0.5 * np.sum((self.a @ x - self.b) ** 2)

    def gradient(self, x):
        return self.a.T @ (self.a @ x - self.b)

    def prox(self, x, step):
        return x - step * np.linalg.solve(np.eye(x.size) + step * self.a.T @ self.a, self.gradient(x))


class Absolute(pk.Function):
    convex = True

    def __call__(self, x):
        return np.abs(x).sum()

    def prox(self, x, step):
        return soft(x, step)


class Cube(pk.Function):
    """A set that declares nothing about itself."""

    def __call__(self, x):
        return 0.0 if np.abs(x).max() <= 1 else np.inf

    def prox(self, x, step):
        return np.clip(x, -1, 1)
