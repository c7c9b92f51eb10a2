"""Checks that C++ files lie and include only where the architecture allows them.

Run it from the repository's root, with the files to check as its arguments.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

Rows = list[list[str]]

# A folder may include from itself and from earlier rows, but not from its neighbours in a row.
FOLDERS: Rows = [
    ["core"],
    ["net"],
    ["text", "model", "metrics"],
    ["cpu", "gpu"],
    ["actors"],
    ["api"],
    ["tools"],
    ["tests"],
]
# The same holds among the sub-folders of one folder. The files at a folder's top, which are its
# shared types and its way in, may include any of them and be included by any.
SUB_FOLDERS: dict[str, Rows] = {
    "core": [["support"], ["kv"], ["admission"], ["scheduling", "intake"]],
    "text": [["tokenizing", "jinja", "syntax"], ["grammar"]],
    "model": [
        ["device"],
        ["checkpoint"],
        ["gguf"],
        ["hub", "families", "layers", "quantized"],
        ["pooling", "lora"],
        ["runner", "checks"],
        ["drafting"],
    ],
    "metrics": [["accounting", "catalogue", "history", "loggers"]],
    "cpu": [
        ["runtime"],
        ["lora"],
        ["norm", "coded"],
        ["matmul", "attention", "recurrent", "sampling"],
        ["experts"],
    ],
    "gpu": [["runtime"], ["kernels"], ["attention"]],
    "actors": [["kv_events"], ["setup"]],
    "api": [
        ["http", "chat"],
        ["dialect"],
        ["openai"],
        ["responses", "anthropic", "pooling", "tokens"],
        ["routes"],
        ["dashboard"],
    ],
    "tools": [["bench", "packaging", "report"], ["batch"], ["cli"]],
}
# The folders whose files may see each library, directly or through other headers.
HOMES = {
    "flashinfer/": ("gpu/", "tests/gpu/"),
    "caf/": ("actors/", "tests/actors/"),
    "boost/beast": ("api/http/", "tests/api/http/"),
    "boost/asio": ("api/http/", "tests/api/http/"),
    "curl/": ("net/", "model/hub/", "metrics/loggers/", "tools/bench/"),
    "CLI/": ("tools/cli/",),
    **dict.fromkeys(["cuda", "cublas", "cub/", "mma.h", "nccl"], ("gpu/", "tests/gpu/")),
}
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)


def includes_of(file: str) -> Iterator[str]:
    """The project's headers come as paths from the root, however they were spelled."""
    for name in INCLUDE.findall(Path(file).read_text(encoding="utf-8")):
        beside = Path(file).parent / name
        yield os.path.normpath(beside if beside.is_file() else name)


def place_of(file: str) -> tuple[str, str]:
    """Its folder and its sub-folder, each empty if there is none."""
    folder, sub_folder, *_ = *Path(file).parts[:-1], "", ""
    return folder, sub_folder


def row_of(name: str, rows: Rows) -> int:
    """-1 if it is in none."""
    return next((number for number, row in enumerate(rows) if name in row), -1)


def may_include(own: str, other: str, rows: Rows) -> bool:
    return other == own or row_of(other, rows) < row_of(own, rows)


def layer_faults(file: str) -> Iterator[str]:
    folder, sub_folder = place_of(file)
    rows = SUB_FOLDERS.get(folder, [])
    if row_of(folder, FOLDERS) < 0:
        yield f"{file}: {folder}/ is not one of the architecture's folders"
        return
    is_ordered = bool(sub_folder) and folder != "tests"
    if is_ordered and row_of(sub_folder, rows) < 0:
        yield f"{file}: {folder}/{sub_folder}/ is not one of the architecture's sub-folders"
        return
    for header in includes_of(file):
        other, other_sub_folder = place_of(header)
        if not may_include(folder, other, FOLDERS):
            yield f"{file}: {folder}/ may not include {header}"
        elif is_ordered and other == folder and not may_include(sub_folder, other_sub_folder, rows):
            yield f"{file}: {folder}/{sub_folder}/ may not include {header}"


def library_faults(file: str) -> Iterator[str]:
    forbidden = {library: homes for library, homes in HOMES.items() if not file.startswith(homes)}
    seen = {file}
    chains = [[file]]
    while chains:
        chain = chains.pop()
        for header in includes_of(chain[-1]):
            for library, homes in forbidden.items():
                if header.startswith(library):
                    path = " -> ".join([*chain, header])
                    yield f"{path}: that library stays in {', '.join(homes)}"
            if header not in seen and Path(header).is_file():
                seen.add(header)
                chains.append([*chain, header])


def main() -> int:
    files = [os.path.relpath(file) for file in sys.argv[1:]]
    faults = [fault for file in files for fault in (*layer_faults(file), *library_faults(file))]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
