# SPDX-License-Identifier: BSD-2-Clause
"""Checks the source tree against the table of layers, for `./run lint` and `./run layers`.

It runs at the top of the tree and reads the names of the project's files from standard input. It
prints one line for each fault, ending in the name of the broken rule, and exits with 1 if there
is any. Includes alone would miss a function that is declared in a lower header than the folder
that defines it, so it also reads the built objects. Tests may use anything.
"""

import argparse
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

TOP_LEVEL = "configure.ac Makefile.am daemon lib proto conf test doc README.md LICENSE run".split()
# Outside a git checkout nothing marks these as generated.
GENERATED = ["Makefile.in", "aclocal.m4"]
# The compiler's -I options, as in Makefile.am.
INCLUDE_PATH = [".", "lib/include", "proto/include"]
# The folders whose objects a plain `make` builds.
PRODUCT = ["proto", "lib", "daemon"]

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'""", re.S)
INCLUDE = re.compile(r"\s*#\s*include(?:_next)?\b\s*(.*)")


class Fault(NamedTuple):
    file: Path
    line: int  # 0 if the fault is not on one line
    text: str
    rule: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.text} [{self.rule}]"


class Use(NamedTuple):
    """The object built from `user` leaves `symbol` undefined, and that of `definer` defines it."""

    user: Path
    symbol: str
    definer: Path


class Layers:
    """The table. A row names only earlier rows, so the table itself can hold no cycle."""

    def __init__(self, table: Path) -> None:
        self.table = table
        self.allowed: dict[str, set[str]] = {}
        for number, line in enumerate(table.read_text(encoding="utf-8").splitlines(), 1):
            words = line.partition("#")[0].split()
            if not words:
                continue
            layer, *lower = words
            if layer in self.allowed:
                sys.exit(f"{table}:{number}: {layer} has two rows")
            for name in lower:
                if name not in self.allowed:
                    sys.exit(f"{table}:{number}: {name} has no row above this one")
            self.allowed[layer] = {layer}.union(*(self.allowed[name] for name in lower))

    def of(self, file: Path) -> str:
        """Returns the file's layer, or its folder if the table has no row for it."""
        names = [f"{file.parent}/*", *map(str, file.parents)]
        return next((name for name in names if name in self.allowed), str(file.parent))

    def share_a_program(self, one: str, other: str) -> bool:
        return any({one, other} <= below for below in self.allowed.values())


def check_top_level(files: list[Path]) -> Iterator[Fault]:
    for name in {file.parts[0] for file in files}:
        if name not in TOP_LEVEL + GENERATED and not name.startswith("."):
            text = f"the top level holds only {', '.join(TOP_LEVEL)} and dot files"
            yield Fault(Path(name), 0, text, "top-level")


def without_comments(text: str) -> str:
    """Keeps the line breaks, so that line numbers stay right."""

    def blank(match: re.Match[str]) -> str:
        return "\n" * match[0].count("\n") if match[0].startswith("/") else match[0]

    return COMMENT_OR_LITERAL.sub(blank, text)


def find_header(name: str, folders: list[Path]) -> Path | None:
    """Returns the header's plain name in this tree, or None for a header of the system."""
    for folder in folders:
        if (folder / name).is_file():
            header = Path(os.path.relpath((folder / name).resolve()))
            return None if header.parts[0] == ".." else header
    return None


def check_includes(layers: Layers, source: Path) -> Iterator[Fault]:
    layer = layers.of(source)
    lines = without_comments(source.read_text(encoding="utf-8")).split("\n")
    for number, line in enumerate(lines, 1):
        if not (directive := INCLUDE.match(line)):
            continue
        if not (spelling := re.match(r'["<]([^">]+)[">]', directive[1])):
            yield Fault(source, number, "name the header here, so that it is checked", "include")
            continue
        beside = [source.parent] if spelling[0].startswith('"') else []
        header = find_header(spelling[1], beside + [Path(name) for name in INCLUDE_PATH])
        if header and layers.of(header) not in layers.allowed[layer]:
            text = f"includes {header}, but {layer} may not use {layers.of(header)}"
            yield Fault(source, number, text, "include")


def find_object(build: Path, source: Path) -> Path | None:
    """Starts from the source, so that the objects of removed files are never read.

    Libtool compiles into .libs, and automake prefixes the name of a target that has its own flags.
    A file that has changed targets leaves objects of several kinds, of which the newest counts.
    """
    folder = build / source.parent
    names = [f"{source.stem}.o", f"{source.parts[0]}_*-{source.stem}.o"]
    objects = [path for name in names for at in ("", ".libs/") for path in folder.glob(at + name)]
    newest = max(objects, key=os.path.getmtime, default=None)
    return newest if newest and os.path.getmtime(newest) >= os.path.getmtime(source) else None


def read_uses(layers: Layers, sources: dict[Path, Path]) -> list[Use]:
    """Takes each object's source, and returns the uses of one layer's symbols by another."""
    if not sources:
        return []
    command = ["nm", "--portability", "--extern-only", "--print-file-name", *map(str, sources)]
    listing = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    definers: dict[str, list[Path]] = defaultdict(list)
    undefined: list[tuple[Path, str]] = []
    for line in listing.splitlines():
        name, _, entry = line.rpartition(": ")
        symbol, kind = entry.split()[:2]
        # A versioned definition reads NAME@NODE or NAME@@NODE.
        symbol = symbol.partition("@")[0]
        if kind in "Uwv":
            undefined.append((sources[Path(name)], symbol))
        else:
            definers[symbol].append(sources[Path(name)])

    uses = []
    for user, symbol in undefined:
        layer = layers.of(user)
        # Two programs may each define a name, and only the user's own programs count.
        uses += [
            Use(user, symbol, definer)
            for definer in definers[symbol]
            if layers.of(definer) != layer and layers.share_a_program(layer, layers.of(definer))
        ]
    return uses


def shortest_chains(layers: Layers, uses: list[Use], start: str) -> dict[str, list[Use]]:
    """For each layer that `start` reaches through symbols, returns the uses that lead there."""
    by_layer: dict[str, list[Use]] = defaultdict(list)
    for use in uses:
        by_layer[layers.of(use.user)].append(use)
    chains: dict[str, list[Use]] = {start: []}
    queue = [start]
    for layer in queue:
        for use in by_layer[layer]:
            if (reached := layers.of(use.definer)) not in chains:
                chains[reached] = chains[layer] + [use]
                queue.append(reached)
    return chains


def check_symbols(layers: Layers, sources: list[Path], build: Path) -> Iterator[Fault]:
    """Every cycle has a use that the table forbids, and is reported at that use."""
    objects = {}
    for source in sources:
        if source.suffix == ".c" and source.parts[0] in PRODUCT:
            if built := find_object(build, source):
                objects[built] = source
            else:
                yield Fault(source, 0, f"{build} has no object as new as this file", "unbuilt")

    uses = read_uses(layers, objects)
    chains = {layer: shortest_chains(layers, uses, layer) for layer in layers.allowed}
    for use in uses:
        layer, other = layers.of(use.user), layers.of(use.definer)
        if other in layers.allowed[layer]:
            continue
        text = f"uses {use.symbol} of {use.definer}, but {layer} may not use {other}"
        if way_back := chains[other].get(layer):
            steps = ", ".join(f"{u.user} uses {u.symbol} of {u.definer}" for u in way_back)
            yield Fault(use.user, 0, f"{text}; the cycle closes as {steps}", "cycle")
        else:
            yield Fault(use.user, 0, text, "symbol")


def check(layers: Layers, files: list[Path], build: Path) -> Iterator[Fault]:
    yield from check_top_level(files)
    sources = []
    for file in files:
        if file.suffix not in (".c", ".h") or file.parts[0] == "test":
            continue
        if layers.of(file) in layers.allowed:
            sources.append(file)
            yield from check_includes(layers, file)
        else:
            yield Fault(file, 0, f"{file.parent} has no row in {layers.table}", "folder")
    yield from check_symbols(layers, sources, build)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("build", type=Path, help="the folder of a finished build")
    parser.add_argument("paths", type=Path, nargs="*", help="report only the faults under these")
    arguments = parser.parse_args()

    # git still lists a file whose removal is not yet staged.
    files = [file for file in map(Path, sys.stdin.read().splitlines()) if file.is_file()]
    if not files:
        parser.error("standard input names no file")
    wanted = [path.resolve() for path in arguments.paths or [Path()]]
    faults = [
        fault
        for fault in sorted(check(Layers(arguments.table), files, arguments.build))
        if any(Path.cwd().joinpath(fault.file).is_relative_to(path) for path in wanted)
    ]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
