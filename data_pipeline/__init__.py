"""Turns a user's tables into a data set for `lqac_jax`."""

from lqac_jax import lazy

__getattr__, __all__ = lazy.exports(
    __name__,
    {
        "preparation": ["prepare"],
        "settings": ["Preparation", "Sources", "Table"],
        "world": ["WORLD"],
    },
)
