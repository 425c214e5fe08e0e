"""The jobs behind the `lqac` command."""
