import re
from pathlib import Path

import pytest

from xraybow.datasets.multiview import read_geometry

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/features.md", "docs/geometry.md", "docs/screening.md"]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    assert blocks
    exec("\n".join(blocks), {})


def test_the_example_geometry_reads():
    assert len(read_geometry(ROOT / "data/two-view-geometry.json").views) == 2
