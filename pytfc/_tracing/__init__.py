"""Turning Python functions into graphs."""
