from argparse import Namespace
from pathlib import Path

import pytest

from xraybow.cli import folders


def test_runs_at_once_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = Namespace(out=None, command="predict")
    with folders.claims():
        first, second = (folders.output_folder(options, ["scans.csv"]) for _ in range(2))
        assert (first, second) == (Path("runs/predict-1"), Path("runs/predict-2"))
        (first / "scans.csv").touch()
    assert sorted(Path("runs").rglob("*")) == [first, first / "scans.csv"]
    with folders.claims():
        assert folders.output_folder(options, ["scans.csv"]) == second


def test_checkpoints_outlive_a_failure_and_spare_the_users_folder(tmp_path):
    mine = tmp_path / ".checkpoints/mine"
    mine.mkdir(parents=True)
    with pytest.raises(KeyboardInterrupt), folders.checkpoints(tmp_path) as place:
        (place / "stage").touch()
        raise KeyboardInterrupt
    with folders.checkpoints(tmp_path) as again:
        assert (again / "stage").exists()
    assert mine.exists() and not again.exists()
