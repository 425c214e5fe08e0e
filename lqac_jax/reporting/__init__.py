"""One self-contained HTML page about one or several runs (docs/report.md)."""
