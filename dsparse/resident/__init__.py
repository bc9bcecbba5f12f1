"""Loops that stay on the workers: one task on each, and ranks that talk to each other directly."""
