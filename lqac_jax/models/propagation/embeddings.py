"""ComplEx embeddings (Trouillon et al., 2016): real parts first, then imaginary parts."""

import jax
import jax.numpy as jnp


def product(first: jax.Array, second: jax.Array) -> jax.Array:
    """The complex product. An edge scores `product(source, relation) . target`."""
    (a, b), (c, d) = jnp.split(first, 2, axis=-1), jnp.split(second, 2, axis=-1)
    return jnp.concatenate([a * c - b * d, a * d + b * c], axis=-1)


def conjugate(vectors: jax.Array) -> jax.Array:
    real, imaginary = jnp.split(vectors, 2, axis=-1)
    return jnp.concatenate([real, -imaginary], axis=-1)


def cubed_moduli(vectors: jax.Array) -> jax.Array:
    """The N3 penalty (Lacroix et al., 2018) of each vector."""
    real, imaginary = jnp.split(vectors, 2, axis=-1)
    squares = real * real + imaginary * imaginary + 1e-12
    return (squares * jnp.sqrt(squares)).sum(axis=-1)
