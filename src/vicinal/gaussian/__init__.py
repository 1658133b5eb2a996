"""Class densities, the compiled kernel, decisions and exact error rates."""
