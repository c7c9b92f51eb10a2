"""The installed tree and the packages work away from the checkout, and so do their examples."""

import configparser
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from harness import ROOT, SMOLLM2, TROUPE, Server, failure_of, write_checkpoint

BUILD = TROUPE.parent
PACKAGING = ROOT / "tools" / "packaging"
# What the archive leaves to the system.
SYSTEM_LIBRARY = re.compile(r"ld-|lib(c|m|gcc_s|stdc\+\+|curl|ssl|crypto|z)\.so")
# After --shutdown-timeout, the stat loggers and the last replies get two seconds each.
FLUSH_SECONDS = 4


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def libraries_of(program):
    """Where the loader finds each library that the program names."""
    found = dict(re.findall(r"(\S+) => (.+) \(0x", run("ldd", program)))
    named = re.findall(r"NEEDED +(lib\S+)", run("objdump", "--private-headers", program))
    assert any("caf" in name for name in named)
    return {name: Path(found[name]).resolve() for name in named}


def installed_headers(prefix):
    folder = prefix / "include" / "troupe"
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*.hpp")}


def completes(model, program):
    with Server(model, program=program) as server:
        reply = server.complete(prompt="The", max_tokens=3, ignore_eos=True)
    return reply["usage"]["completion_tokens"] == 3


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def unit():
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(PACKAGING / "troupe.service")
    return unit


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture(scope="module")
def unpacked(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive") / "déjà vu"
    folder.mkdir()
    [archive] = packages.glob("*.tar.gz")
    run("tar", "--extract", "--file", archive, "--directory", folder)
    [root] = folder.iterdir()
    return root


@pytest.fixture(scope="module")
def embedder(unpacked, tmp_path_factory):
    """Built in a project that has a header of its own by the name of each of Troupe's."""
    build, own = tmp_path_factory.mktemp("embedder"), tmp_path_factory.mktemp("own")
    for name in installed_headers(unpacked):
        (own / name).parent.mkdir(exist_ok=True)
        (own / name).write_text("#error This is the project's own header.\n")
    source = unpacked / "share" / "troupe" / "embed_example"
    settings = [f"-DCMAKE_PREFIX_PATH={unpacked}", f"-DCMAKE_CXX_FLAGS=-I{own}"]
    run("cmake", "-G", "Ninja", "-S", source, "-B", build, *settings)
    run("cmake", "--build", build)
    return build / "embed_example"


def test_the_installed_program_serves(model, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path)
    assert completes(model, tmp_path / "bin" / "troupe")
    assert not list(tmp_path.rglob("libcaf*"))


def test_the_archive_serves_through_a_link(model, unpacked, tmp_path):
    (tmp_path / "troupe").symlink_to(unpacked / "bin" / "troupe")
    assert completes(model, tmp_path / "troupe")


def test_the_archive_brings_every_library_but_the_system_s(unpacked, embedder):
    for program in unpacked / "bin" / "troupe", embedder:
        for name, path in libraries_of(program).items():
            assert path.is_relative_to(unpacked) != bool(SYSTEM_LIBRARY.match(name)), path
    for library in (unpacked / "lib" / "troupe").glob("*.so.*"):
        assert (unpacked / "share" / "troupe" / "notices" / f"{library.name}.txt").is_file()


def test_no_library_is_sought_in_the_working_folder(unpacked):
    for program in TROUPE, unpacked / "bin" / "troupe":
        [path] = re.findall(r"RUNPATH +(.*)", run("objdump", "--private-headers", program))
        assert all(entry.startswith(("/", "$ORIGIN")) for entry in path.split(":")), path


def test_the_deb_depends_on_the_package_of_each_library(packages, tmp_path):
    [deb] = packages.glob("troupe_*.deb")
    depends = {entry.split()[0] for entry in run("dpkg-deb", "--field", deb, "Depends").split(",")}
    run("dpkg-deb", "--extract", deb, tmp_path)
    for name in libraries_of(tmp_path / "usr" / "bin" / "troupe"):
        owner = run("dpkg-query", "--search", f"*-linux-gnu/{name}").split(":")[0]
        provides = run("dpkg-query", "--show", "--showformat", "${Provides}", owner)
        assert depends & {owner, *provides.split(", ")}, name
    assert not re.search("cuda|cublas|nvidia|-dev", " ".join(depends))
    assert not list(tmp_path.rglob("*.so*"))


def test_the_embedding_example_builds_against_the_package(embedder, model):
    assert run(embedder, model).count("The longest river is") == 3


def test_the_headers_are_those_that_the_engine_needs_and_name_no_library(unpacked):
    installed = installed_headers(unpacked)
    included = set(re.findall(r'#include ["<](.*[./].*)[">]', "".join(installed.values())))
    assert included | {"troupe/actors/engine.hpp"} == {f"troupe/{name}" for name in installed}


def test_the_manual_is_installed(unpacked):
    for page in ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").iterdir():
        copy = unpacked / "share" / "doc" / "troupe" / page.relative_to(ROOT)
        assert copy.read_bytes() == page.read_bytes()


def test_the_cuda_back_end_is_sought_where_it_is_installed(unpacked, embedder, model, tmp_path):
    driver = shutil.copy(BUILD / "tests" / "gpu" / "emulated" / "libcuda.so.1", tmp_path)
    gpu = {"LD_PRELOAD": driver, "EMULATED_GPUS": "1", "EMULATED_GPU_MIB": "64"}
    (unpacked / "lib" / "troupe" / "libtroupe_cuda.so").write_text("a stand-in")
    opened = "lib/troupe/libtroupe_cuda.so: file too short"
    assert opened in failure_of(Server(model, env=gpu, program=unpacked / "bin" / "troupe"))
    result = subprocess.run([embedder, model], env=gpu, capture_output=True, text=True, timeout=60)
    assert opened in result.stderr


@pytest.mark.parametrize(
    ("arguments", "adds_default"),
    [
        ([], True),
        (["--port", "9000"], True),
        (["./model", "--port", "9000"], False),
        (["--port", "9000", "--model=./model"], False),
        (["--config", "serve.yaml"], False),
        (["--port", "9000", "--config=serve.yaml"], False),
    ],
)
def test_run_adds_its_default_model_only_where_none_is_named(arguments, adds_default, tmp_path):
    """Beside a set-up that builds nothing, and a program that prints its arguments."""
    script = shutil.copy(ROOT / "tools" / "run", tmp_path)
    steps = ["install_packages", "configure_if_new", "find_cuda_toolkit", "compile", "say"]
    setup = [f"build={shlex.quote(str(tmp_path))}", *(f"{step}() {{ :; }}" for step in steps)]
    (tmp_path / "setup.sh").write_text("\n".join(setup))
    (tmp_path / "troupe").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "troupe").chmod(0o755)
    assert run(script, *arguments).split() == ["serve", *[SMOLLM2] * adds_default, *arguments]


@pytest.mark.parametrize(
    "flags", [["--no-such-flag"], ["--port", "x"], ["--port"], ["--config", "/absent.yaml"]]
)
def test_the_systemd_unit_does_not_restart_after_a_mistake_in_the_flags(unit, model, flags):
    result = subprocess.run([TROUPE, "serve", model, *flags], capture_output=True, timeout=60)
    assert result.returncode == int(unit["Service"]["RestartPreventExitStatus"]) == 2


def test_the_systemd_unit_outwaits_the_server_that_it_starts(unit, model):
    _, _, _, *flags, _ = shlex.split(unit["Service"]["ExecStart"])
    timeout = int(flags[flags.index("--shutdown-timeout") + 1])
    assert int(unit["Service"]["TimeoutStopSec"]) > timeout + FLUSH_SECONDS
    with Server(model, *flags) as server:
        server.process.send_signal(signal.SIGHUP)
        server.process.terminate()
        assert server.process.wait(timeout=60) == 0


def test_the_bounds_on_the_kubernetes_pods_memory_add_up_to_less_than_its_limit():
    deployment, _ = yaml.safe_load_all((PACKAGING / "kubernetes.yaml").read_text())
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    flags = dict(flag.split("=") for flag in container["args"][1:])

    def number(text):
        digits, unit = re.fullmatch(r"(\d+)([KMG]?)i?", text).groups()
        return int(digits) << {"": 0, "K": 10, "M": 20, "G": 30}[unit]

    # The rows of the table in docs/operations.md, for SmolLM2's context of 8,192 tokens.
    working = number(flags["--max-working-bytes"])
    per_connection = number("416K") + 6 * number(flags["--max-header-bytes"])
    rows = [
        number("380M"),
        number(flags["--kv-cache-memory-bytes"]),
        4 * working,
        3 * number(flags["--max-buffered-bytes"]),
        4 * 640 * 8192 * 21,
        3 * working // 2,
        (number(flags["--max-num-seqs"]) + working // number("4M")) * working // 32,
        4 * number(flags["--max-num-queued-tokens"]),
        (number(flags["--max-connections"]) + 16) * per_connection,
    ]
    assert sum(rows) < number(container["resources"]["limits"]["memory"])


def test_the_kubernetes_pod_probes_and_outwaits_the_server_that_it_starts(model):
    deployment, _ = yaml.safe_load_all((PACKAGING / "kubernetes.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    [container] = pod["containers"]
    flags = dict(flag.split("=") for flag in container["args"][1:])
    assert int(flags["--port"]) == container["ports"][0]["containerPort"]
    _, pause = container["lifecycle"]["preStop"]["exec"]["command"]
    needed = int(pause) + int(flags["--shutdown-timeout"]) + FLUSH_SECONDS
    assert pod["terminationGracePeriodSeconds"] > needed

    flags |= {"--host": "127.0.0.1", "--port": "0"}
    with Server(model, *[word for flag in flags.items() for word in flag]) as server:
        for probe in "startupProbe", "readinessProbe", "livenessProbe":
            assert server.http.get(container[probe]["httpGet"]["path"]).status_code == 200
