"""Settings that make the command faster. They affect the whole process, so `map_image` and its kin do without them."""

import atexit
import gc
import os
import sys
from argparse import Namespace
from importlib import import_module


def hasten(args: Namespace) -> None:
    """Call this before anything imports NumPy."""
    # Imports make many objects and little garbage, and the last collection would only walk them all again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if args.command == "map":
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tiles fill the cores
        # numba loads all of SciPy's linear algebra just to choose how it would compile np.convolve.
        _import_without("numba.np.arraymath", "scipy.linalg.cython_blas")
    if _needs_vectors_but_no_frames(args):
        _import_without("pyogrio", "geopandas", "pandas", "pyarrow", "pyproj")


def _needs_vectors_but_no_frames(args: Namespace) -> bool:
    if args.command == "map":
        return bool(args.train or args.aoi) and not args.parcels
    return args.command == "assess" and args.reference is not None


def _import_without(module: str, *optional: str) -> None:
    """Import a module as if its optional dependencies were not installed. They can still be imported afterwards."""
    hidden = [name for name in optional if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module(module)
    finally:
        for name in hidden:
            del sys.modules[name]
