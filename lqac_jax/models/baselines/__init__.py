"""Query embedding models, which the paper compares itself with. See docs/baselines.md."""
