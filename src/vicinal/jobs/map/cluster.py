"""Surveys on Dask. Tasks carry all that they need, so the scheduler can run a lost one again on any worker."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import dask
from dask.delayed import Delayed
from distributed import Client, KilledWorker, default_client

from vicinal.errors import InputError
from vicinal.io.gdal import gdal_settings
from vicinal.io.scene import Scene
from vicinal.threads import thread_count
from vicinal.tiles import Pixels, Window

Result = TypeVar("Result")

WINDOWS_PER_THREAD = 4  # in one batch; neighbours in a batch share the chunks that their halos overlap


class DaskSurvey:
    """Sends windows in batches, so that finished tiles never pile up in memory ahead of the writer."""

    def __init__(self, scene: Scene, client: Client | None) -> None:
        self.scene, self.client = scene, client

    def __call__(self, tasks: Iterable[tuple[Window, Callable[[Pixels], Result]]]) -> Iterator[Result]:
        calls = (delayed_call(self.scene, window, function) for window, function in tasks)
        if self.client is None:
            while batch := list(islice(calls, WINDOWS_PER_THREAD * thread_count())):
                yield from dask.compute(*batch)
            return
        running: list[Any] = []
        while True:  # the workers start on the next batch while this one is consumed
            threads = max(sum(self.client.nthreads().values()), 1)
            batch = list(islice(calls, WINDOWS_PER_THREAD * threads))
            finishing, running = running, self.client.compute(batch) if batch else []
            if not (finishing or running):
                return
            yield from self.client.gather(finishing)


def delayed_call(scene: Scene, window: Window, function: Callable[[Pixels], Any]) -> Delayed:
    """`function` of a window's pixels, which are read on the worker."""
    if scene.is_lazy:
        return dask.delayed(function, pure=False)(scene.delayed_read(window))
    return dask.delayed(partial(_read_and_call, scene, window, function), pure=False)()


def _read_and_call(scene: Scene, window: Window, function: Callable[[Pixels], Result]) -> Result:
    with gdal_settings():
        return function(scene.read(window))


@contextmanager
def connected(scheduler: str | Client | None) -> Iterator[Client | None]:
    """A client for this address, the given client or the current one; None leaves the choice to Dask."""
    try:
        if isinstance(scheduler, str):
            with _connect(scheduler) as client:
                _await_worker(client, scheduler)
                yield client
        else:
            yield scheduler or _current_client()
    except KilledWorker as error:
        raise OSError("Several Dask workers in turn died on one window; give each worker more memory") from error
    except CancelledError as error:
        raise OSError("The Dask scheduler went away or cancelled the work") from error


def _current_client() -> Client | None:
    try:
        return default_client()
    except ValueError:
        return None


def _connect(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {str(error).rstrip('.')}.") from error


def _await_worker(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=dask.config.get("distributed.comm.timeouts.connect"))
    except TimeoutError as error:
        raise InputError(f"The Dask scheduler has no workers; start one with 'dask worker {address}'.") from error
