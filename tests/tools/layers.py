"""Checks the shape of the source tree: the layers, the size of folders, and where SQL may be."""

import collections
import pathlib
import re
import sys
from typing import Iterator

ROOT = pathlib.Path(__file__).resolve().parents[2]
C_FILES_PER_FOLDER = 30

# Each layer, and those that it may use together with all that they may use. Every function is
# declared in its own layer's header, so a check of the includes is a check of the calls.
USES: dict[str, list[str]] = {
    "common": [],
    "quota": ["common"],
    "transport": ["common"],
    "model": ["quota"],
    "auth": ["model"],
    "client": ["common"],
    "blockd": ["auth", "transport"],
    "host": ["auth", "client"],
    "cli": ["host"],
    "api/catalog": ["model"],
    "api/nodes": ["api/catalog"],
    "api/protocols": ["api/nodes", "auth"],
    "api/core": ["api/nodes"],
    "api/ops": ["api/core", "api/protocols", "auth"],
    "api/recovery": ["api/ops"],
    "api/jobs": ["api/ops"],
    "api/http": ["api/ops"],
    "api/rest": ["api/http", "api/recovery"],
    "api": ["api/rest", "api/jobs"],
}
# The offline tools for disk pools use the storage engine, and nothing else of the node.
ALSO_INCLUDES = {"cli": "blockd/store/disk/engine/"}
SPEAK_HTTP = ("api", "api/http", "api/rest")

WRITTEN_TABLE = re.compile(r"(?:INSERT INTO|DELETE FROM|(?<!DO )UPDATE) ([a-z_]+)\b")
# The one row of `catalog` has two unrelated parts.
WRITERS_PER_TABLE = collections.defaultdict(lambda: 1, catalog=2)


def layer_of(path: str) -> str:
    return max((layer for layer in USES if path.startswith(f"{layer}/")), key=len)


def reach(layer: str) -> set[str]:
    return {layer}.union(*(reach(used) for used in USES[layer]))


def check_includes(path: str, text: str) -> Iterator[str]:
    layer = layer_of(path)
    for header in re.findall(r'^#include "(\w+/.*)"', text, re.MULTILINE):
        if layer_of(header) not in reach(layer) and not header.startswith(
                ALSO_INCLUDES.get(layer, ())):
            yield f"{path} includes {header}, which is not in a layer below it"
        if header == "common/http/exchange.h" and layer[:3] == "api" and layer not in SPEAK_HTTP:
            yield f"{path} includes {header}, but its layer knows no HTTP"


def check_sql(sources: dict[str, str]) -> Iterator[str]:
    writers = collections.defaultdict(set)
    for path, text in sources.items():
        if path.startswith("api/catalog/"):
            for table in WRITTEN_TABLE.findall(text):
                writers[table].add(path)
        elif path.startswith("api/") and re.search(r'"\s*(SELECT|INSERT|UPDATE|WHERE)\b', text):
            yield f"{path} has SQL, which belongs in api/catalog/"
    for table, paths in writers.items():
        if len(paths) > WRITERS_PER_TABLE[table]:
            yield f"the table {table} is written by {', '.join(sorted(paths))}"


def check_folders(sources: dict[str, str]) -> Iterator[str]:
    counts = collections.Counter(path.rpartition("/")[0] for path in sources if path[-2:] == ".c")
    for folder, count in counts.items():
        if count > C_FILES_PER_FOLDER:
            yield f"{folder}/ has {count} C files; give it subfolders"


def main() -> None:
    sources = {str(path.relative_to(ROOT)): path.read_text()
               for layer in USES if "/" not in layer for path in (ROOT / layer).rglob("*.[ch]")}
    faults = [fault for path, text in sources.items() for fault in check_includes(path, text)]
    faults += [*check_sql(sources), *check_folders(sources)]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
