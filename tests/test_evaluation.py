import numpy as np
import pytest

from xraybow.evaluation import Ranking, bag_scores, rank_bags, rank_detections, summarise
from xraybow.scan import Annotation, Detection, Scan, View

A, B, FAR = (0, 0, 10, 10), (3, 0, 13, 10), (50, 50, 60, 60)


def scan(name, *views, **fields):
    return Scan(name, tuple(View(name, dict, objects=objects) for objects in views), **fields)


def gun(box, **fields):
    return Annotation("gun", box, **fields)


def found(name, score, box, view=0):
    return Detection(name, "gun", score, {view: box})


def test_ap_equals_a_plain_loop(rng):
    for _ in range(20):
        correct = rng.random(30) < 0.4
        precisions = np.cumsum(correct) / np.arange(1, 31)
        expected = sum(precisions[k:].max() for k in np.flatnonzero(correct)) / 25
        guesses = [(-k, hit, 0) for k, hit in enumerate(correct)]
        assert Ranking.of(guesses[::-1], [25]).average_precision() == pytest.approx(expected)


def test_equal_scores_earn_nothing_from_their_order():
    for correct in ([True, False, False, False], [False, False, False, True]):
        assert Ranking.of([(1, each, 0) for each in correct], [1]).average_precision() == 0.25


def test_a_second_detection_on_a_box_is_false_even_beside_a_free_one():
    scans = [scan("a", (gun(A), gun(B)))]
    ranking = rank_detections(scans, [found("a", 2, A), found("a", 1, (1, 0, 11, 10))], "gun")
    assert ranking.correct.tolist() == [True, False]
    assert ranking.average_precision() == 0.5


def test_difficult_objects_and_unannotated_views_are_ignored_but_clean_views_count():
    scans = [scan("a", (gun(A), gun(FAR, difficult=True)), None), scan("b", ())]
    ignored = [found("a", 9, FAR), found("a", 8, FAR), found("a", 7, A, view=1)]
    assert rank_detections(scans, [*ignored, found("a", 1, A)], "gun").average_precision() == 1
    with_alarm = [found("b", 5, A), found("a", 1, A)]
    assert rank_detections(scans, with_alarm, "gun").average_precision() == 0.5


@pytest.mark.parametrize(
    ("box", "criterion", "correct"),
    [
        ((0, 0, 30, 5), "area", True),
        ((0, 0, 30, 4.9), "area", False),
        ((24, 4, 25, 6), "distance", True),
        ((25, 4, 26, 6), "distance", False),
    ],
)
def test_criteria_at_their_edges(box, criterion, correct):
    scans = [scan("a", (gun((0, 0, 30, 10)),))]
    assert rank_detections(scans, [found("a", 1, box)], "gun", criterion).correct[0] == correct


def test_3d_overlap_counts_an_object_once():
    seen = (gun(A, number=0),)
    scans = [scan("a", seen, seen, boxes_3d={0: (0, 0, 0, 4, 4, 4)})]
    guesses = [Detection("a", "gun", z, {0: A, 1: A}, (0, 0, z, 4, 4, z + 4)) for z in (3, 1)]
    ranking = rank_detections(scans, guesses, "gun", "3d")
    assert (ranking.correct.tolist(), ranking.positives.sum()) == ([False, True], 1)


def test_subsets_and_absent_classes():
    scans = [scan(name, (gun(A),), subsets=frozenset([name])) for name in ("easy", "hard")]
    detections = [found("easy", 1, A), found("hard", 2, FAR)]
    summary = summarise(scans, {c: rank_detections(scans, detections, c) for c in ("gun", "axe")})
    assert (summary["map"], summary["ap"]) == (0.25, {"gun": 0.25})
    assert {name: each["map"] for name, each in summary["subsets"].items()} == {
        "easy": 1,
        "hard": 0,
    }
    assert summary["intervals"]["map"] == [0, 1]


def test_detection_rate_against_false_alarms():
    scans = [scan(str(k), (gun(A),) if k < 2 else ()) for k in range(12)] + [scan("unknown", None)]
    detections = [found("0", 9, A), found("5", 8, A), found("6", 7, A), found("1", 6, FAR)]
    detections.append(found("unknown", 10, A))
    ranking = rank_bags(scans, bag_scores(scans, detections, "gun"), "gun")
    assert ranking.detection_rates() == {"0.1": 0.5, "0.2": 1.0}
