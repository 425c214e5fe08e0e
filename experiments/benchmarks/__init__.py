"""Speed and memory benchmarks. See docs/results.md."""
