"""One tile's spatial context."""
