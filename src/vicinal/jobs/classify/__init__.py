"""Classify the rows of a table, alone, in groups or as sites of a graph."""
