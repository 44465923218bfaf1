"""Standard test functions. Each has its minimum of 0 at the origin."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


def sphere(z: Vector) -> float:
    return z @ z


def ellipsoid(z: Vector) -> float:
    return np.logspace(0, 4, len(z)) @ z**2


def rosenbrock(z: Vector) -> float:
    x = 0.4 * z + 1
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rastrigin(z: Vector) -> float:
    return np.sum(z**2 + 10 * (1 - np.cos(2 * np.pi * z)))


def ackley(z: Vector) -> float:
    x = 6 * z
    funnel = 20 * (1 - np.exp(-0.2 * np.sqrt(np.mean(x**2))))
    return funnel + np.e - np.exp(np.mean(np.cos(2 * np.pi * x)))


def griewank(z: Vector) -> float:
    x = 20 * z
    return 1 + x @ x / 4000 - np.prod(np.cos(x / np.sqrt(np.arange(1, len(x) + 1))))


def levy(z: Vector) -> float:
    w = 1 + z / 2
    middle = (w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + middle.sum() + last


def styblinski_tang(z: Vector) -> float:
    def term(x: Vector | float) -> Vector | float:
        return (x**4 - 16 * x**2 + 5 * x) / 2

    best = -2.903534027771177
    return np.sum(term(z + best) - term(best))


def sharp_ridge(z: Vector) -> float:
    return z[0] ** 2 + 100 * np.linalg.norm(z[1:])


def different_powers(z: Vector) -> float:
    return np.sqrt(np.sum(np.abs(z) ** np.linspace(2, 6, len(z))))
