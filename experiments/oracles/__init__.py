"""The oracles of `lqac learn` that are outside the program: a person, and a language model."""
