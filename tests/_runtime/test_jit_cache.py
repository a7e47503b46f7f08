"""Compiled code is reused until any file of the package changes."""

import os
import shutil
import subprocess
import sys

import pytest

from xraybow._runtime import jit, jit_cache

CALLER = """
from xraybow._runtime.jit import compiled
from xraybow.constant import VALUE

@compiled
def value():
    return VALUE
"""
PROGRAM = """
import numba
from xraybow.caller import value
print(value(), sum(value.stats.cache_hits.values()), numba.config.CACHE_DIR)
"""


@pytest.mark.parametrize("own_folder", [False, True])
def test_a_change_in_another_file_recompiles_and_leaves_nothing_stale(tmp_path, own_folder):
    package = tmp_path / "xraybow"
    (package / "_runtime").mkdir(parents=True)
    (package / "__init__.py").touch()
    for module in (jit, jit_cache):
        shutil.copy(module.__file__, package / "_runtime")
    (package / "caller.py").write_text(CALLER)
    folder = str(tmp_path / "compiled") if own_folder else ""

    def run(constant):
        (package / "constant.py").write_text(f"VALUE = {constant}")
        command = [sys.executable, "-B", "-c", PROGRAM]
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        value, hits, setting = output.rstrip("\n").split(" ", 2)
        assert setting == folder
        return int(value), int(hits)

    assert [run(1), run(1), run(2)] == [(1, 0), (1, 1), (2, 0)]
    (index,) = tmp_path.rglob("*.nbi")
    assert index.is_relative_to(folder or package)


def test_an_unwritable_installation_uses_the_users_cache_or_none(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(jit_cache, "source_digest", lambda: "0" * 16)
    find = jit_cache.cache_folder.__wrapped__
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    folders = []
    for name in ("one", "other"):
        monkeypatch.setattr(jit_cache, "_PACKAGE", tmp_path / "file" / name)
        folders.append(find(""))
    assert len(set(folders)) == 2
    assert all(each.is_dir() and each.is_relative_to(tmp_path / "home") for each in folders)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert find("") is None
