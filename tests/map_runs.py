"""Run `vicinal map` in this process, and reopen what it wrote."""

import json
from pathlib import Path

from vicinal.cli.main import main
from vicinal.io.gdal import open_raster

TRAIN = ("--train", "train.gpkg", "--label", "class")


def run_map(*arguments, out="out"):
    """Require success, and return report.json."""
    assert main(["map", *map(str, arguments), "-o", str(out)]) == 0
    return json.loads(Path(out, "report.json").read_text("utf-8"))


def refusal(capsys, *arguments, out="out"):
    """Require exit 2 with the working folder as it was, and return the last line of stderr."""
    before = files_in(".")
    assert main(["map", *map(str, arguments), "-o", out]) == 2
    assert files_in(".") == before
    return capsys.readouterr().err.splitlines()[-1]


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def raster(path):
    with open_raster(path) as dataset:
        return dataset.read(masked=True).squeeze()
