"""Run a function on each of many windows, on this machine's threads or on Dask's workers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from vicinal.io.gdal import gdal_settings
from vicinal.io.scene import Scene
from vicinal.jobs.extras import needs_extra
from vicinal.threads import threaded_map
from vicinal.tiles import Pixels, Survey, Window

Result = TypeVar("Result")


class ThreadSurvey:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    def __call__(self, tasks: Iterable[tuple[Window, Callable[[Pixels], Result]]]) -> Iterator[Result]:
        return threaded_map(lambda task: task[1](self.scene.read(task[0])), tasks)


@contextmanager
def surveying(scene: Scene, scheduler: Any) -> Iterator[Survey]:
    """The survey that suits this scene. `scheduler` is None, a Dask scheduler's address or a Dask client."""
    # Our threads already fill the cores, so BLAS's own would only compete with them.
    with gdal_settings(), threadpool_limits(1, "blas"):
        if scheduler is None and not scene.is_lazy:
            yield ThreadSurvey(scene)
        else:
            with needs_extra("dask", "A Dask scheduler"):
                from vicinal.jobs.map.cluster import DaskSurvey, connected

            with connected(scheduler) as client:
                yield DaskSurvey(scene, client)
