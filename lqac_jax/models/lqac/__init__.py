"""The model of Tang et al. See docs/lqac.md."""
