"""Say which optional part of the installation a job lacks."""

from collections.abc import Iterator
from contextlib import contextmanager

from vicinal.errors import InputError


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Wrap the imports that the package's extra of this name provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f'{what} needs {error.name}; in Vicinal\'s folder, run pip install ".[{extra}]".') from error
