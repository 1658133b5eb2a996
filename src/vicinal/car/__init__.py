"""Conditional autoregressive observations on a graph (Ducinskas and Dreiziene)."""
