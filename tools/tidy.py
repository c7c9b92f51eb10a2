"""Runs clang-tidy in parallel, skipping the files that passed before and have not changed.

It reads what the build compiles, which is mostly bundles of sources (tools/cmake/bundles.cmake).

A pass is remembered by the content of the file and of its project headers, the compiler's flags,
the configuration and clang-tidy's version. The cache is under XDG_CACHE_HOME, and serves every
checkout on the machine.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "troupe" / "tidy"
# Compiler warnings are the build's business, and clang's differ from g++'s.
TIDY = ["clang-tidy-19", "--quiet", "--extra-arg=-Wno-error"]
BUNDLED = re.compile(r'^#include "(.+\.cpp)"$', re.MULTILINE)
# Of the checks that are on, this one alone looks only at the file that is compiled, and so at
# nothing in a bundle. It runs again on each bundled source that may have a using-declaration.
MAIN_FILE_CHECKS = "--checks=-*,misc-unused-using-decls"
USING_DECLARATION = re.compile(r"^\s*using (?!namespace )[^=;]+;", re.MULTILINE)


@dataclass(frozen=True)
class Command:
    """How one file is compiled: a source, or a bundle of them."""

    file: Path
    directory: Path
    arguments: list[str]
    sources: list[Path]
    tidy_flags: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        first = os.path.relpath(self.sources[0], ROOT)
        more = [f"and {len(self.sources) - 1} more"] if len(self.sources) > 1 else []
        return " ".join([first, *more, *self.tidy_flags])


@dataclass(frozen=True)
class Result:
    passed: bool
    was_cached: bool = False
    output: str = ""


def output_of(*command: str | Path, directory: Path = ROOT) -> str:
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


def read_commands(build: Path) -> dict[Path, Command]:
    """A command for each source. The CUDA back end's are those that compile it against the shim."""
    commands: dict[Path, Command] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        arguments = shlex.split(entry["command"])
        output = arguments.index("-o")
        if "troupe_cuda.dir" in Path(arguments[output + 1]).parts:
            continue
        del arguments[output : output + 2]
        file = Path(entry["file"])
        names = BUNDLED.findall(file.read_text()) if file.parent.name == "Unity" else [file]
        sources = [Path(name).resolve() for name in names]
        for source in sources:
            commands.setdefault(source, Command(file, Path(entry["directory"]), arguments, sources))
    return commands


def plan(files: list[Path], commands: dict[Path, Command]) -> list[Command]:
    """The runs that check these files. The largest come first, so that the jobs end together."""
    runs = {commands[file].file: commands[file] for file in files}
    for file in files:
        bundle = commands[file]
        if bundle.file.resolve() != file and USING_DECLARATION.search(file.read_text()):
            arguments = [
                str(file if each == str(bundle.file) else each) for each in bundle.arguments
            ]
            runs[file] = replace(
                bundle,
                file=file,
                arguments=arguments,
                sources=[file],
                tidy_flags=(MAIN_FILE_CHECKS,),
            )
    return sorted(runs.values(), key=lambda run: -sum(each.stat().st_size for each in run.sources))


def all_sources() -> list[Path]:
    """Those that git tracks or would add."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    # FlashInfer's headers are there only in a build that has the toolkit.
    names = output_of(*listing, "*.cpp", "*.cu", ":!gpu/attention/flashinfer.cu").split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def inputs_of(command: Command) -> list[Path]:
    """The file and every header that the compiler reads for it, system headers aside."""
    rule = output_of(*command.arguments, "-MM", directory=command.directory)
    names = re.findall(r"(?:\\ |\S)+", rule.replace("\\\n", " "))[1:]
    return [command.directory / name.replace("\\ ", " ") for name in names]


def fingerprint(command: Command, version: str) -> str:
    configuration = output_of(*TIDY, "--dump-config", command.file, "--")
    words = [version, configuration, *TIDY, *command.tidy_flags, *command.arguments]
    for file in inputs_of(command):
        words += [str(file), file.read_text()]
    return hashlib.sha256("\0".join(words).replace(str(ROOT), "").encode()).hexdigest()


def run_tidy(command: Command) -> None:
    """Given the build's own list, clang-tidy would run every command that it has for the file."""
    with tempfile.TemporaryDirectory() as folder:
        entry = {key: getattr(command, key) for key in ("file", "directory", "arguments")}
        entries = json.dumps([entry], default=str)
        (Path(folder) / "compile_commands.json").write_text(entries)
        output_of(*TIDY, *command.tidy_flags, "-p", folder, command.file)


def check(command: Command, version: str) -> Result:
    try:
        key = fingerprint(command, version)
        if (CACHE / key).exists():
            return Result(passed=True, was_cached=True)
        run_tidy(command)
        if fingerprint(command, version) == key:  # Nothing was edited meanwhile.
            (CACHE / key).touch()
    except subprocess.CalledProcessError as error:
        return Result(passed=False, output=error.stdout + error.stderr)
    return Result(passed=True)


def check_all(commands: list[Command], jobs: int) -> bool:
    CACHE.mkdir(parents=True, exist_ok=True)
    # The later lines name the processor, which changes no finding.
    version = re.findall(r".*version.*", output_of(TIDY[0], "--version"))[0]
    results = []
    pool = ThreadPoolExecutor(jobs)
    try:
        names = {pool.submit(check, each, version): each.name for each in commands}
        for future in as_completed(names):
            results.append(result := future.result())
            if not result.was_cached:
                verdict = "passed" if result.passed else f"FAILED\n{result.output}"
                print(f"[{len(results)}/{len(names)}] {names[future]} {verdict}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    num_cached = sum(result.was_cached for result in results)
    num_failed = sum(not result.passed for result in results)
    print(f"{len(results)} runs: {num_cached} unchanged since they passed, {num_failed} failed")
    return num_failed == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: every source file")
    parser.add_argument(
        "--build",
        type=Path,
        default=ROOT / "build" / "lint",
        help="the folder that holds compile_commands.json; default: the one that tools/lint makes",
    )
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    build = options.build.resolve()
    if not (build / "compile_commands.json").is_file():
        parser.error(f"{build} has no compile_commands.json; tools/lint makes one")
    if not build.is_relative_to(ROOT):
        parser.error(f"{build} is outside the checkout, where its bundles have no .clang-tidy")
    commands = read_commands(build)
    files = [file.resolve() for file in options.files] or all_sources()
    missing = [file for file in files if file not in commands]
    for file in missing:
        print(f"{os.path.relpath(file, ROOT)} is not in the compile commands: no target builds it")
    if missing:
        return 1
    return 0 if check_all(plan(files, commands), options.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
