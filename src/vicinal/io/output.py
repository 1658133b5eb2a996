"""Output folders whose files appear together or not at all.

Files are written into a hidden work folder on the same disk, then renamed into place. A list of checksums, in the
format of `sha256sum`, records which files are ours: an earlier output that the user has since edited is theirs.
"""

import hashlib
import json
import os
import platform
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from vicinal.errors import InputError

CHECKSUMS = ".vicinal.sha256"
# Then a process id, which says whether a run is alive only on its own machine; others may share the disk.
WORK_PREFIX = f".vicinal-partial-{hashlib.sha256(platform.node().encode()).hexdigest()[:8]}-"
# What GDAL, QGIS and SQLite keep beside a file. Left there, they would show the old file's content over the new one's.
SIDECARS = (".aux.xml", ".ovr", "-wal", "-shm")


def check_output(
    folder: str | os.PathLike, overwrite: bool, inputs: Iterable[object] = (), names: Iterable[str] = ()
) -> list[Path]:
    """Refuse a folder that cannot safely take files of these names; return the files that they would displace.

    Call this before any long work. Inputs that are not paths are passed over.
    """
    folder = Path(folder)
    home = _nearest_existing(folder)
    if not home.is_dir():
        raise InputError(f"The output must be a folder, but {home} is a file.")
    if not os.access(home, os.W_OK | os.X_OK):
        raise InputError(f"There is no permission to write in {home}; choose another output folder.")
    _clear_killed_runs(home)
    displaced = _displaced(folder, names)
    sources = [path for path in inputs if isinstance(path, str | os.PathLike) and os.path.exists(path)]
    for path in displaced:
        if path.is_dir():
            raise InputError(f"{path} is a folder, and an output has that name; choose another output folder.")
        if path.exists() and any(path.samefile(source) for source in sources):
            raise InputError(f"{path} is an input, which even --overwrite never replaces; choose another folder.")
    if not overwrite and (visible := [path.name for path in displaced if path.name != CHECKSUMS]):
        raise InputError(f"{folder} already holds {', '.join(visible)}; use --overwrite or choose another folder.")
    return displaced


@contextmanager
def staged_output(
    folder: str | os.PathLike, overwrite: bool, inputs: Iterable[object] = (), names: Iterable[str] = ()
) -> Iterator[Path]:
    """Yield an empty folder to write files into. They move to `folder` if, and only if, the block ends normally.

    `names` are the files expected, so that a clash is refused on entry and not after the work.
    """
    folder, inputs = Path(folder), list(inputs)
    check_output(folder, overwrite, inputs, names)
    work = Path(tempfile.mkdtemp(prefix=f"{WORK_PREFIX}{os.getpid()}-", dir=_nearest_existing(folder)))
    try:
        stage = work / "new"
        stage.mkdir()
        yield stage
        written = _seal(stage)
        displaced = check_output(folder, overwrite, inputs, written)
        if folder.exists():
            _exchange(work, folder, displaced, written)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(folder)
    finally:
        _undo_and_remove(work)


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))


def _checksum_line(path: Path) -> str:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}"


def _displaced(folder: Path, names: Iterable[str]) -> list[Path]:
    """Files of these names, the unedited files of an earlier result, and the sidecars of both."""
    going = set(names)
    if (folder / CHECKSUMS).is_file():
        lines = (folder / CHECKSUMS).read_text("utf-8", "replace").splitlines()
        listed = {line.partition("  ")[2] for line in lines} - going
        earlier = (path for path in folder.iterdir() if path.name in listed and path.is_file())
        going |= {CHECKSUMS, *(path.name for path in earlier if _checksum_line(path) in lines)}
    going |= {name + suffix for name in going for suffix in SIDECARS}
    return [folder / name for name in sorted(going) if os.path.lexists(folder / name)]


def _seal(stage: Path) -> list[str]:
    """Flush the files, since some disks admit only then that they are full, and list their checksums."""
    paths = sorted(stage.iterdir())
    for path in paths:
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    (stage / CHECKSUMS).write_text("".join(f"{_checksum_line(path)}\n" for path in paths), "utf-8")
    return [*(path.name for path in paths), CHECKSUMS]


def _exchange(work: Path, folder: Path, displaced: list[Path], written: list[str]) -> None:
    """Move every old file out, then every new one in. While the journal exists, the moves can be undone."""
    (work / "earlier").mkdir()
    (work / "draft").write_text(json.dumps({"folder": os.path.relpath(folder, work.parent), "written": written}))
    (work / "draft").rename(work / "journal")
    for path in displaced:
        path.rename(work / "earlier" / path.name)
    for name in written:
        (work / "new" / name).rename(folder / name)
    (work / "journal").unlink()


def _undo_and_remove(work: Path) -> None:
    """Put back whatever an unfinished exchange had moved, then delete the work folder."""
    if (work / "journal").exists():
        journal = json.loads((work / "journal").read_text())
        folder = work.parent / journal["folder"]
        for name in journal["written"]:
            if not (work / "new" / name).exists() and (folder / name).exists():
                (folder / name).rename(work / "new" / name)
        for path in (work / "earlier").iterdir():
            path.rename(folder / path.name)
        (work / "journal").unlink()
    shutil.rmtree(work, ignore_errors=True)


def _clear_killed_runs(home: Path) -> None:
    for work in home.glob(f"{WORK_PREFIX}[0-9]*-*"):
        from psutil import pid_exists

        if os.access(work, os.W_OK) and not pid_exists(int(work.name.removeprefix(WORK_PREFIX).partition("-")[0])):
            _undo_and_remove(work)
