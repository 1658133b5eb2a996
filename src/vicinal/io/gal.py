"""GAL files, in which GeoDa, spdep and libpysal list each site's neighbours."""

import os
from typing import NamedTuple

import numpy as np
from scipy import sparse

from vicinal.errors import InputError
from vicinal.io.table_text import read_text
from vicinal.limits import check_limit
from vicinal.messages import listing


class Gal(NamedTuple):
    """Sites in the file's order, and their links as listed: perhaps repeated, or in one direction only."""

    name: str
    ids: list[str]
    id_column: str | None  # as the header names it
    links: sparse.coo_array


def read_gal(path: str | os.PathLike[str]) -> Gal:
    """Read a header, "COUNT" or "0 COUNT LAYER COLUMN", then for each site "ID NUMBER" and that many ids."""
    name = os.path.basename(path)
    first_line, *lines = read_text(path).strip().splitlines()
    header = first_line.split()
    stated = header[len(header) > 1]
    if not stated.isdecimal():
        raise InputError(f"{name} is not a GAL file: its first line must give the number of sites.")
    check_limit("sites", int(stated), "split the graph into regions")
    neighbours = _neighbours(name, " ".join(lines).replace('"', "").split())
    if len(neighbours) != int(stated):
        raise InputError(f"{name} announces {int(stated):,} sites but lists {len(neighbours):,}; it may be cut short.")
    position = {site: index for index, site in enumerate(neighbours)}
    listed = [other for others in neighbours.values() for other in others]
    if unknown := sorted(set(listed).difference(position)):
        raise InputError(f"{name} names the neighbours {listing(unknown)}, which are not among its sites.")
    rows = np.repeat(np.arange(len(position)), [len(others) for others in neighbours.values()])
    cols = np.fromiter(map(position.__getitem__, listed), np.intp, len(listed))
    links = sparse.coo_array((np.ones(len(rows)), (rows, cols)), (len(position), len(position)))
    named = len(header) > 3 and header[-1].lower() not in ("unknown", "na", "null")
    return Gal(name, list(neighbours), header[-1].strip('"') if named else None, links)


def _neighbours(name: str, words: list[str]) -> dict[str, list[str]]:
    """Read by words, not lines, since writers differ on whether an island gets an empty line."""
    neighbours: dict[str, list[str]] = {}
    start = 0
    while start < len(words):
        site, count = words[start], "".join(words[start + 1 : start + 2])
        if not count.isdecimal() or start + 2 + int(count) > len(words) or site in neighbours:
            raise InputError(
                f"{name} breaks off or repeats itself at site {site}; each site must appear once, "
                "with its number of neighbours and then that many ids."
            )
        neighbours[site] = words[start + 2 : start + 2 + int(count)]
        start += 2 + int(count)
    return neighbours
