"""Graphs, functions and sessions."""
