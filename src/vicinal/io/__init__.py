"""Rasters, vectors, tables, graphs and the model file, to arrays and back."""
