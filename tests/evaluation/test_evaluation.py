import numpy as np
import pytest

from xraybow.core import boxes
from xraybow.core.scan import Annotation, Detection, Scan, View
from xraybow.evaluation import Ranking, bag_scores, compare, rank_bags, rank_detections, summarise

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


def test_matching_equals_a_plain_loop(rng):
    def box():
        x, y = rng.integers(0, 12, 2).tolist()
        return x, y, x + 12, y + 12

    for _ in range(20):
        truths = [[gun(box(), difficult=rng.random() < 0.3) for _ in range(k)] for k in range(5)]
        guesses = [found(str(rng.integers(5)), -k, box()) for k in range(40)]
        expected, taken = [], set()
        for each in guesses:
            items = sorted(truths[int(each.scan)], key=lambda item: item.difficult)
            fits = [boxes.iou(each.boxes[0], item.box) for item in items] or [0]
            best = (each.scan, np.argmax(fits))
            if max(fits) < 0.5 or not items[best[1]].difficult:
                expected.append(max(fits) >= 0.5 and best not in taken)
                taken |= {best} if expected[-1] else set()
        scans = [scan(str(k), tuple(items)) for k, items in enumerate(truths)]
        assert rank_detections(scans, guesses[::-1], "gun").correct.tolist() == expected


def test_weights_count_as_repeated_scans(rng):
    guesses = [(rng.integers(9), rng.random() < 0.4, rng.integers(8)) for _ in range(40)]
    weights = rng.integers(3, size=(8, 5))
    for column, ap in zip(weights.T, Ranking.of(guesses, [9] * 8).weighted_aps(weights)):
        repeated = [guess for guess in guesses for _ in range(column[guess[2]])]
        assert ap == pytest.approx(Ranking.of(repeated, 9 * column).average_precision())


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


def test_the_eleven_point_rule_worked_by_hand():
    # Precision is 1 up to a recall of 0.25, then 2/3 up to 0.5, and then nothing is found.
    ranking = Ranking.of([(3, True, 0), (2, False, 0), (1, True, 0)], [4])
    assert ranking.average_precision(points=11) == pytest.approx((3 * 1 + 3 * 2 / 3) / 11)


def test_a_paired_interval_is_zero_for_one_method_and_narrow_for_like_ones(rng):
    guesses = [(rng.random(), rng.random() < 0.7, i) for i in range(200)]
    worse = [(score, correct and i % 20 > 0, i) for score, correct, i in guesses]
    first, second = ({"gun": Ranking.of(each, [1] * 200)} for each in (guesses, worse))
    assert compare(first, first) == {"difference": 0, "interval": [0, 0]}
    paired = compare(first, second)
    assert 0 < paired["interval"][0] < paired["difference"] < paired["interval"][1] < 0.15


def test_an_object_without_a_box_is_neither_found_nor_a_false_alarm():
    objects = (Annotation("gun", (0, 0, 50, 500), boxed=False),)
    scans = [Scan("a", (View("a", None, objects=objects),))]
    found = [Detection("a", "gun", k, {0: (60 * k, 0, 60 * k + 40, 40)}) for k in (0, 1)]
    ranking = rank_detections(scans, found, "gun")
    assert (ranking.scores.tolist(), ranking.positives.tolist()) == ([1], [0])
    assert scans[0].holds("gun")
