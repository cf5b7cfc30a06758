"""A project: its settings, its files, and how each of them is compiled."""
