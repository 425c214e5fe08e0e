"""`python -m lqac_jobs` is the `lqac` command."""

from lqac_jobs import cli

cli.main()
