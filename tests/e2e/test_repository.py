"""The manual's links lead somewhere, and the include check refuses what the architecture does."""

import re
import subprocess
import sys

import pytest
from harness import ROOT

PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_to_a_file_or_a_heading():
    links = [
        (page, *link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    ]
    assert len(links) > len(PAGES)
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        assert not anchor or anchor in anchors_of(target), (page.name, path, anchor)


@pytest.mark.parametrize(
    ("file", "header", "fault"),
    [
        ("core/scheduling/a.cpp", "core/kv/b.hpp", None),
        ("core/kv/a.cpp", "core/b.hpp", None),
        ("cpu/a.cpp", "cpu/matmul/b.hpp", None),
        ("cpu/matmul/a.cpp", "model/runner/b.hpp", None),
        ("core/kv/a.cpp", "core/scheduling/b.hpp", "core/kv/ may not include"),
        ("core/kv/a.cpp", "core/admission/b.hpp", "core/kv/ may not include"),
        ("model/hub/a.cpp", "text/b.hpp", "model/ may not include"),
        ("core/other/a.cpp", "vector", "not one of the architecture's sub-folders"),
        ("other/a.cpp", "vector", "not one of the architecture's folders"),
        ("core/support/a.cpp", "curl/curl.h", "that library stays in net/"),
        ("api/routes/a.cpp", "boost/beast/http.hpp", "that library stays in api/http/"),
    ],
)
def test_the_include_check_keeps_the_order_of_folders(file, header, fault, tmp_path):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "tools" / "check_includes.py", file]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == (fault is not None), run.stdout + run.stderr
    assert (fault or "") in run.stdout
