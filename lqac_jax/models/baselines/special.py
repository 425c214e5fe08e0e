"""Special functions of Beta distributions. A row is some alphas, followed by as many betas.

JAX's own are several times dearer on a CPU. These use Stirling's series at `x + 3`, whose error is
under 1e-5, and state their derivatives.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

_Pair = tuple[jax.Array, jax.Array]


@jax.custom_jvp
def log_beta(shapes: jax.Array) -> jax.Array:
    """The sum over each row of `log B(alpha, beta)`."""
    each, both = _of_each_and_both(_log_gamma, shapes)
    return (each[:, 0] + each[:, 1] - both[:, 0]).sum(axis=1)


@log_beta.defjvp
def _log_beta_slope(values: tuple[jax.Array], changes: tuple[jax.Array]) -> _Pair:
    return log_beta(*values), (beta_means(*values) * changes[0]).sum(axis=1)


@jax.custom_jvp
def beta_means(shapes: jax.Array) -> jax.Array:
    """The means of `log x`, followed by those of `log(1 - x)`."""
    return jnp.subtract(*_of_each_and_both(_digamma, shapes)).reshape(shapes.shape)


@beta_means.defjvp
def _beta_means_slope(values: tuple[jax.Array], changes: tuple[jax.Array]) -> _Pair:
    each, both = _of_each_and_both(_trigamma, *values)
    change = changes[0].reshape(each.shape)
    slope = each * change - both * (change[:, :1] + change[:, 1:])
    return beta_means(*values), slope.reshape(changes[0].shape)


def _of_each_and_both(function: Callable[[jax.Array], jax.Array], shapes: jax.Array) -> _Pair:
    """(rows, 2, dim) for the alphas and betas, and (rows, 1, dim) for their sums."""
    # The barriers keep each series in a loop of its own, which is vectorised and compiled once.
    each = shapes.reshape(len(shapes), 2, -1)
    arguments = jax.lax.optimization_barrier((each, each[:, :1] + each[:, 1:]))
    return jax.lax.optimization_barrier(jax.tree.map(function, arguments))


def _log_gamma(x: jax.Array) -> jax.Array:
    y, z = x + 3, 1 / (x + 3)
    series = z * (1 / 12 - z * z * (1 / 360 - z * z / 1260)) + math.log(2 * math.pi) / 2
    return (y - 0.5) * jnp.log(y) - y + series - jnp.log(x * (x + 1) * (x + 2))


def _digamma(x: jax.Array) -> jax.Array:
    y, z = x + 3, 1 / (x + 3)
    series = z * (0.5 + z * (1 / 12 - z * z * (1 / 120 - z * z / 252)))
    return jnp.log(y) - series - 1 / x - 1 / (x + 1) - 1 / (x + 2)


def _trigamma(x: jax.Array) -> jax.Array:
    z = 1 / (x + 3)
    series = z * (1 + z * (0.5 + z * (1 / 6 - z * z * (1 / 30 - z * z / 42))))
    return series + 1 / x**2 + 1 / (x + 1) ** 2 + 1 / (x + 2) ** 2
