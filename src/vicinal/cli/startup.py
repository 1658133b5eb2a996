"""Settings that make the command faster. They affect the whole process, so `map_image` and its kin do without them."""

import atexit
import gc
import os
import sys
from argparse import Namespace
from importlib import import_module

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def hasten(args: Namespace) -> None:
    """Call this before anything imports NumPy."""
    # Imports make many objects and little garbage, and the last collection would only walk them all again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if args.command != "map":
        return
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tiles fill the cores
    _keep_freed_memory()
    # numba loads all of SciPy's linear algebra just to choose how it would compile np.convolve.
    _import_without("numba.np.arraymath", "scipy.linalg.cython_blas")
    if (args.train or args.aoi) and not args.parcels:
        # pyogrio loads these for its data frames, but polygons are read as plain arrays.
        _import_without("pyogrio", "geopandas", "pandas", "pyarrow", "pyproj")


def _keep_freed_memory() -> None:
    """glibc would hand each tile's arrays back to the system, and fault them in again for the next tile."""
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(M_MMAP_THRESHOLD, 32 * 2**20)  # the most that it allows
            mallopt(M_TRIM_THRESHOLD, 256 * 2**20)


def _import_without(module: str, *optional: str) -> None:
    """Import a module as if its optional dependencies were not installed. They can still be imported afterwards."""
    hidden = [name for name in optional if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module(module)
    finally:
        for name in hidden:
            del sys.modules[name]
