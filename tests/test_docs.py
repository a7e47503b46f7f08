import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import xraybow
from xraybow.cli.options import parser
from xraybow.datasets.multiview import read_geometry

ROOT = Path(__file__).parents[1]
PAGES = {p.name: p.read_text("utf-8") for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.S))


def test_the_pages_with_examples_still_have_them():
    for page in ("README.md", "features.md", "geometry.md", "verdicts.md"):
        assert blocks(page, "python"), page


@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if blocks(page, "python")])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks(page, "python"), {})


@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if blocks(page, "sh")])
def test_the_quick_commands_run(page, tmp_path):
    (tmp_path / "data").symlink_to(ROOT / "data")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(
        ["sh", "-ec", blocks(page, "sh")], cwd=tmp_path, env=os.environ | path, check=True
    )


def test_the_slow_commands_have_real_options():
    lines = re.findall(r"^    (?:\./run )?xraybow (.*)", "\n".join(PAGES.values()), re.M)
    assert len(lines) > 3
    for line in lines:
        parser().parse_args(shlex.split(line, comments=True))


@pytest.mark.parametrize(("language", "name"), [("csv", "boxes.csv"), ("json", "dataset.json")])
def test_the_example_annotations_read(language, name, tmp_path):
    text = blocks("data.md", language)
    (tmp_path / name).write_text(text)
    (tmp_path / "images").mkdir()
    for image in re.findall(r"[\w/-]+\.png", text):
        cv2.imwrite(str(tmp_path / image), np.full((300, 500), 99, np.uint8))
    first, *_ = xraybow.datasets.load_dataset(tmp_path, split=False)
    assert first.views[0].boxes("handgun").tolist() == [[310, 120, 480, 260]]


def test_the_example_geometry_reads():
    assert len(read_geometry(ROOT / "data/two-view-geometry.json").views) == 2


def test_links_lead_to_files_and_headings():
    for page, text in PAGES.items():
        folder = ROOT if page == "README.md" else ROOT / "docs"
        for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", text):
            target = folder / (file or page)
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else [""]
            assert anchor in (re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)
