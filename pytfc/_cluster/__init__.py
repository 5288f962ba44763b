"""Clusters of tasks, and their servers."""
