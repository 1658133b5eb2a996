"""Whole jobs (map, classify, assess, simulate) and their results."""
