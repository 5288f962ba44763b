"""Contexts, and the way from a call of an op to its result."""
