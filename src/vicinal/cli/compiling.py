"""Tell the user when numba compiles, since the first run would otherwise seem to hang."""

import sys
from contextlib import AbstractContextManager

from numba.core import event


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            print("Compiling for this computer; later runs skip this step.", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        """Listeners must define this; there is nothing to add."""


def announce_compiling() -> AbstractContextManager:
    """numba sends this event only when its cache on disk lacks the function."""
    return event.install_listener("numba:compile", _Announcer())
