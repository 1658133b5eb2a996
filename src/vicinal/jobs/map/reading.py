"""The options that say how an image's numbers are read, which a model remembers."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from vicinal.errors import InputError
from vicinal.io.scene import Scene, open_scene


@dataclass(frozen=True)
class Reading:
    """None leaves a choice to the image's own tags."""

    bands: str | Sequence[int | str] | None = None
    nodata: float | None = None
    scale: float | None = None
    offset: float | None = None

    def open(self, images: Any, masks: Sequence[Any], notes: list[str]) -> Scene:
        return open_scene(images, masks=masks, notes=notes, **vars(self))

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def to_dict(self) -> dict[str, Any]:
        listed = self.bands is not None and not isinstance(self.bands, str)
        return self.given() | ({"bands": list(self.bands or ())} if listed else {})

    def inheriting(self, earlier: "Reading") -> "Reading":
        """These options, and the earlier ones where these are silent. Scale and offset go together."""
        if self.scale is not None or self.offset is not None:
            earlier = replace(earlier, scale=None, offset=None)
        return replace(earlier, **self.given())

    def __str__(self) -> str:
        return " ".join(
            f"--{name} {','.join(map(str, value)) if isinstance(value, list) else value}"
            for name, value in self.to_dict().items()
        )


def storage_of(images: Any) -> dict[str, Any] | None:
    """The number type, and each band's tags, before any option. Images that agree in these want the same options."""
    try:
        scene = Reading().open(images, (), [])
    except InputError:  # it cannot be read without its options
        return None
    with closing(scene):
        return {"type": scene.dtype.name, "scale": scene.scale.tolist(), "offset": scene.offset.tolist()}
