"""Copies the source of FlashInfer's paged kernel to where g++ can compile it for the emulator.

Usage: flashinfer_on_host.py LIBRARY_FOLDER OUTPUT_FOLDER

The kernel's logic is unchanged. Launchers and other kernels are cut, and the lowest headers, which
mostly wrap machine instructions, give way to flashinfer_instructions.hpp.
"""

import re
import sys
from pathlib import Path

# Each file, with what to cut from it: from the template that has one name up to that with another.
CUTS: dict[str, list[tuple[str, str | None]]] = {
    "attention/mask.cuh": [],
    "attention/prefill.cuh": [
        ("void SinglePrefillWithKVCacheDevice(", "void BatchPrefillWithPagedKVCacheDevice("),
        ("void BatchPrefillWithPagedKVCacheKernel(", None),
    ],
    "attention/variant_helper.cuh": [],
    "attention/variants.cuh": [],
    "frag_layout_swizzle.cuh": [],
    "layout.cuh": [],
    "page.cuh": [("float nvfp4_append_to_float(", None)],
    "permuted_smem.cuh": [],
}
INCLUDE = re.compile(r'^#include [<"](.+)[>"]$', re.MULTILINE)
# A branch for scores in float16, which we do not use.
HALF_SOFTMAX = re.compile(
    r" else if constexpr [^{]*\{\n +const half2 sm_scale .*?\n    \}(?=\n)", re.DOTALL
)


def start_of(name: str, text: str) -> int:
    return text.rindex("\ntemplate <", 0, text.index(name))


def keep_if_copied(include: re.Match[str]) -> str:
    name = Path(include[1]).name
    if any(Path(copied).name == name for copied in CUTS):
        return include[0]
    return '#include "tests/gpu/attention/flashinfer_instructions.hpp"'


def for_host(text: str, cuts: list[tuple[str, str | None]]) -> str:
    for first, after in cuts:
        end = start_of(after, text) if after else text.rindex("\n}  // namespace flashinfer")
        text = text[: start_of(first, text)] + text[end:]
    text = HALF_SOFTMAX.sub("", text)
    # nvcc does without this keyword.
    text = re.sub(r"(::|\.|->)(cast|get_permuted_offset|load_\d+b_async)<", r"\1template \2<", text)
    return INCLUDE.sub(keep_if_copied, text)


def main() -> None:
    library, output = map(Path, sys.argv[1:])
    for name, cuts in CUTS.items():
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        text = (library / name).read_text(encoding="utf-8")
        (output / name).write_text(for_host(text, cuts), encoding="utf-8")


if __name__ == "__main__":
    main()
