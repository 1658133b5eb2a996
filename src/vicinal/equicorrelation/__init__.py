"""Equicorrelated blocks of observations (Leiva and Roy)."""
