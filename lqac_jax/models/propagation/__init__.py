"""The default model: fuzzy sets moved along known and predicted edges. See docs/propagation.md."""
