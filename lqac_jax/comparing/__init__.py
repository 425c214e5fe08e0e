"""The experiments of the paper: several models, seeds and data sets (docs/paper.md)."""
