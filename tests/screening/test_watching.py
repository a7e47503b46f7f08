import io
import os
import queue
import shutil
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

from xraybow import Geometry, InputError
from xraybow.screening import watching
from xraybow.screening.input_spec import InputSpec
from xraybow.screening.journal import Journal, Result
from xraybow.screening.verdict import CLEAR, NOT_SCREENED, Verdict


def content(kind="PNG", seed=0):
    file = io.BytesIO()
    pixels = np.random.default_rng(seed).integers(1, 256, (40, 40, 3), np.uint8)
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


@contextmanager
def watched(tmp_path, views=1, patience=60.0):
    """The inbox, and a function that waits for the next verdict of a model that only reads."""
    spec = InputSpec(["colour"], (views, views), Geometry().to_dict(), False, None)
    inbox, verdicts, stop = tmp_path / "in", queue.Queue(), threading.Event()
    inbox.mkdir(exist_ok=True)

    def screen(item):
        try:
            spec.validated(item.scan)
        except InputError as error:
            return Result(Verdict(item.scan.name, (), NOT_SCREENED, str(error)), [])
        return Result(Verdict(item.scan.name, (), CLEAR), [])

    def watch():
        with Journal(tmp_path / "journal") as journal:
            for new in watching.Inbox([inbox], spec, patience).screened(journal, screen, stop, 1):
                verdicts.put((new.result.verdict.name, new.result.verdict.reason or CLEAR))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield inbox, lambda: verdicts.get(timeout=30)
    finally:
        stop.set()
        thread.join()
    assert verdicts.empty()


@pytest.fixture(params=["events", "a share without events"])
def source(request, monkeypatch):
    if request.param != "events":
        monkeypatch.setattr(watching._Events, "dispatch", lambda *_: None)
        monkeypatch.setattr(watching, "_LISTING_INTERVAL", 0.05)
        monkeypatch.setattr(watching, "_STILL_AFTER_LISTING", 0.1)


@pytest.mark.usefixtures("source")
def test_a_slow_file_is_judged_once_when_it_is_whole(tmp_path):
    kinds = ("PNG", "JPEG", "BMP")
    with watched(tmp_path) as (inbox, verdict):
        (inbox / "sub").mkdir()
        for kind in kinds:
            (inbox / f"sub/closed.{kind}").write_bytes(content(kind)[:800])
        (inbox / "moved.png.part").write_bytes(content())
        with (inbox / "open.bmp").open("wb", buffering=0) as file:
            file.truncate(len(content("BMP")))
            file.write(content("BMP")[:2000])
            (inbox / "whole.png").write_bytes(content())
            assert verdict() == ("whole.png", CLEAR)
            time.sleep(0.3)
            file.write(content("BMP")[2000:])
        assert verdict() == ("open.bmp", CLEAR)
        for kind in kinds:
            with (inbox / f"sub/closed.{kind}").open("ab") as file:
                file.write(content(kind)[800:])
            assert verdict() == (f"sub/closed.{kind}", CLEAR)
        os.rename(inbox / "moved.png.part", inbox / "moved.png")
        assert verdict() == ("moved.png", CLEAR)


@pytest.mark.usefixtures("source")
def test_a_bag_waits_for_its_views(tmp_path):
    with watched(tmp_path, views=2) as (inbox, verdict):
        for name in ("a_0", "b_0", "b_1"):
            (inbox / f"{name}.png").write_bytes(content())
        assert verdict() == ("b", CLEAR)
        (inbox / "a_1.png").write_bytes(content())
        assert verdict() == ("a", CLEAR)


def test_what_never_comes_is_reported_and_may_still_come(tmp_path):
    with watched(tmp_path, views=2, patience=0.4) as (inbox, verdict):
        (inbox / "a_0.png").write_bytes(content())
        assert verdict() == ("a", "a: has 1 of the model's 2 views")
        (inbox / "a_1.png").write_bytes(content()[:500])
        assert "incomplete" in verdict()[1]
        (inbox / "a_1.png").write_bytes(content())
        assert verdict() == ("a", CLEAR)


def test_only_new_content_is_screened_again(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.png").write_bytes(content())
    with watched(tmp_path) as (inbox, verdict):
        assert verdict() == ("a.png", CLEAR)
    with watched(tmp_path) as (inbox, verdict):
        (inbox / "a.png").touch()
        (inbox / "notes.txt").write_text("x")
        shutil.copy2(inbox / "a.png", inbox / "b.png")
        assert verdict() == ("b.png", CLEAR)
        (inbox / "a.png").write_bytes(content(seed=1))
        assert verdict() == ("a.png", CLEAR)
