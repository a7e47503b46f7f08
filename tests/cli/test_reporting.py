import json
import re
from argparse import Namespace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from xraybow import load_dataset
from xraybow.cli import main, reporting
from xraybow.core.scan import Annotation, Dataset, Detection, Scan, View
from xraybow.evaluation import box_sets, rank_bags
from xraybow.evaluation.matching import match
from xraybow.evaluation.operating_point import measure
from xraybow.report import mistakes, plots

GUN, LAPTOP = "<b>$gun$", "laptop"
CLASSES, THRESHOLDS = (GUN, LAPTOP), {GUN: 0.5, LAPTOP: 0.25}
LEFT, RIGHT, BELOW = (5, 5, 45, 45), (60, 5, 100, 45), (5, 55, 45, 95)
OPTIONS = Namespace(command="detect", overlays=2, jobs=1)


def bag(*objects):
    image = np.full((100, 110, 3), 200, np.uint8)
    annotations = tuple(Annotation(*each) for each in objects)
    return Scan("same", (View("same", lambda _: {"colour": image}, objects=annotations),))


def found(label, score, box):
    return Detection("same", label, score, {0: box})


SCANS = (bag((GUN, LEFT), (GUN, BELOW), (LAPTOP, RIGHT)), bag((GUN, LEFT)), bag(), bag())
FOUND = [
    [found(GUN, 0.9, LEFT), found(LAPTOP, 0.8, RIGHT)],
    [found(GUN, 0.3, LEFT)],
    [found(GUN, 0.6, LEFT)],
    [],
]
VERDICTS = [
    SimpleNamespace(status="flagged" if alarms else "clear", alarms=alarms)
    for alarms in (CLASSES, (), (GUN,), ())
]
DATA = Dataset("bags", CLASSES, (), SCANS)
POINT = measure(SCANS, VERDICTS, CLASSES, projected=(SCANS[:1], VERDICTS[:1]))


def test_the_operating_point_leads_every_output(tmp_path, capsys):
    def explain(scan, detection):
        return {"evidence": {0: np.ones((100, 110))}}

    reporting.report_detections(
        tmp_path,
        OPTIONS,
        DATA,
        CLASSES,
        {"ours": FOUND},
        None,
        explain,
        POINT,
        THRESHOLDS,
        ["How."],
    )
    printed = capsys.readouterr().out.strip()
    assert printed.startswith("Operating point")
    for text in ("1 of 2 threat bags", "1 of 2 clean bags", "1 projected threat bags", "0.25"):
        assert text in printed.partition("How.")[0]
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert next(iter(metrics.items())) == ("operating_point", POINT)
    assert metrics["confusion"]["matrix"] == [[1, 0, 2], [0, 1, 0], [1, 0, 0]]

    page = (tmp_path / "report.html").read_text()
    assert re.findall("<h2>(.*)</h2>", page)[:2] == ["Operating point", "The weakest classes"]
    assert "1 of its 2 bags are flagged. Its 3 boxes: 1 found, 2 missed." in page
    misses = page.partition("The worst misses")[2].partition("<h2>")[0]
    assert misses.count("<figure>") == 2 and misses.count("data:image/jpeg") == 6
    assert "scores 0.60 in a clean bag" in page
    assert "<b>" not in page and 'src="http' not in page
    assert {path.name for path in tmp_path.iterdir()} == set(reporting.REPORT)
    for path in tmp_path.glob("*.svg"):
        assert ElementTree.parse(path).getroot().tag.endswith("svg")


def test_a_classifiers_false_alarms_are_those_of_clean_bags(tmp_path):
    scans = (bag((GUN, LEFT)), bag((LAPTOP, LEFT)), *[bag()] * 10)
    rankings = {"ours": {GUN: rank_bags(scans, [1, 2, *[0] * 10], GUN)}}
    data = Dataset("bags", CLASSES, (), scans)
    reporting.report(tmp_path, OPTIONS, data, rankings, thresholds=THRESHOLDS)
    page = (tmp_path / "report.html").read_text()
    assert "The worst misses" not in page and page.count(">A bag without") == 1
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["bags"][GUN]["negatives"] == "clean bags"
    assert metrics["bags"][GUN]["detection_rate_at_false_alarm_rate"] == {"0.1": 1, "0.2": 1}
    assert metrics["operating_point"]["false_alarm_rate"] is None


def test_a_miss_shows_the_missed_object_and_no_other():
    matches = match(box_sets.in_views(SCANS, FOUND, CLASSES))
    never, faintly = mistakes.missed_objects(SCANS, matches, THRESHOLDS, 8)
    assert never.scan is SCANS[0] and [mark.box for mark in never.marks[0]] == [BELOW]
    assert faintly.summary.endswith("scores 0.30, under the threshold of 0.50")


def test_the_curves_mark_the_operating_point(monkeypatch):
    monkeypatch.setattr(plots, "_finish", lambda figure, **_: figure)

    def dots(figure):
        lines = (line for axes in figure.axes for line in axes.lines)
        return [line.get_xydata()[0].tolist() for line in lines if line.get_marker() == "o"]

    rankings = {"ours": match(box_sets.in_views(SCANS, FOUND, CLASSES)).rankings()}
    assert dots(plots.precision_recall(rankings, THRESHOLDS)) == [[1 / 3, 1 / 2], [1, 1]]
    by_bag = {"ours": {GUN: rank_bags(SCANS, [0.9, 0.3, 0.6, 0], GUN)}}
    for point in (POINT, None):
        assert dots(plots.alarm_rates(by_bag, "clean bags", THRESHOLDS, point)) == [[0.5, 0.5]]


@pytest.mark.parametrize(("iou", "expected"), [("0.5", 1), ("0.75", 0)])
def test_evaluate_scores_at_the_given_overlap(small_set, tmp_path, iou, expected):
    views = [scan.views[0] for scan in load_dataset(small_set, n_jobs=1).test]
    entries = [
        {"file_name": view.file_name, "category": LAPTOP, "score": 1}
        | {"bbox": [x0, y0, 0.62 * (x1 - x0), y1 - y0]}
        for view in views
        for x0, y0, x1, y1 in view.boxes(LAPTOP).tolist()
    ]
    (tmp_path / "found.json").write_text(json.dumps(entries))
    files = ["--data", small_set, "--detections", tmp_path / "found.json", "--out", tmp_path]
    options = ["--views", 1, "--classes", LAPTOP, "--overlays", 0, "--iou", iou]
    assert main(["evaluate", *map(str, files + options)]) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["map"], metrics["iou"]) == (expected, float(iou))
    assert metrics["map_50_95"] == pytest.approx(0.3)


def test_further_clean_bags_count_for_whole_bags_but_not_for_ap(tmp_path):
    data, clean = Dataset("bags", CLASSES, (), SCANS[:2]), (SCANS[2:] * 5, FOUND[2:] * 5)
    reporting.report_detections(tmp_path, OPTIONS, data, CLASSES, {"ours": FOUND[:2]}, clean=clean)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["ap"][GUN] == pytest.approx(2 / 3)
    assert metrics["bags"][GUN]["detection_rate_at_false_alarm_rate"] == {"0.1": 0.5, "0.2": 0.5}
    assert "scores 0.60 in a clean bag" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("scans", [SCANS[:2], SCANS[2:]], ids=["threats", "clean"])
def test_nothing_found_or_nothing_to_find_is_still_reported(tmp_path, scans):
    data = Dataset("bags", CLASSES, (), scans)
    reporting.report_detections(tmp_path, OPTIONS, data, CLASSES, {"ours": []})
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["map"] == metrics["map_50_95"] == (None if scans[0].is_clean else 0)
