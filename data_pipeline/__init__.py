"""Turns a user's tables into a data set for `lqac_jax`."""

lazy from lqac_data.preparation import prepare
lazy from lqac_data.settings import Preparation, Sources, Table
lazy from lqac_data.world import WORLD

__all__ = ["WORLD", "Preparation", "Sources", "Table", "prepare"]
