import tracemalloc

import numpy as np
import pytest

from xraybow.core import boxes
from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation, Detection, Scan, View
from xraybow.evaluation import (
    Ranking,
    bag_scores,
    box_sets,
    coco,
    compare,
    confusion,
    matching,
    rank_bags,
    rank_detections,
    summarise,
)
from xraybow.evaluation.intervals import clopper_pearson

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
    assert summary["intervals"]["map"] == pytest.approx([0, 1], abs=0.06)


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


def test_a_paired_interval_is_narrow_for_like_methods_but_never_sure_of_few_scans(rng):
    guesses = [(rng.random(), rng.random() < 0.7, i) for i in range(200)]
    worse = [(score, correct and i % 20 > 0, i) for score, correct, i in guesses]
    first, second = ({"gun": Ranking.of(each, [1] * 200)} for each in (guesses, worse))
    assert compare(first, first)["interval"] == pytest.approx([0, 0], abs=0.02)
    perfect = {"gun": Ranking.of([(1, True, i) for i in range(4)], [1] * 4)}
    assert compare(perfect, perfect)["interval"][1] > 0.4
    paired = compare(first, second)
    assert 0 < paired["interval"][0] < paired["difference"] < paired["interval"][1] < 0.15


def test_an_object_without_a_box_is_neither_found_nor_a_false_alarm():
    objects = (Annotation("gun", (0, 0, 50, 500), boxed=False),)
    scans = [Scan("a", (View("a", None, objects=objects),))]
    found = [Detection("a", "gun", k, {0: (60 * k, 0, 60 * k + 40, 40)}) for k in (0, 1)]
    ranking = rank_detections(scans, found, "gun")
    assert (ranking.scores.tolist(), ranking.positives.tolist()) == ([1], [0])
    assert scans[0].holds("gun")


@pytest.mark.parametrize(("hits", "objects"), [(4, 4), (0, 4), (12, 27), (99, 100)])
def test_where_ap_is_a_share_its_interval_is_the_exact_one(hits, objects):
    ranking = Ranking.of([(1, True, i) for i in range(hits)], [1] * objects)
    intervals = summarise([scan("a")] * objects, {"gun": ranking})["intervals"]
    assert intervals["map"] == pytest.approx(clopper_pearson(hits, objects), abs=0.05)


def test_four_views_of_one_object_are_no_surer_than_one():
    once, often = (Ranking.of([(1, True, i % 4) for i in range(4 * n)], [n] * 4) for n in (1, 4))
    first, second = (summarise([scan("a")] * 4, {"gun": each}) for each in (once, often))
    assert first["intervals"]["map"] == pytest.approx(second["intervals"]["map"])


@pytest.mark.parametrize("count", [4, 20])
def test_intervals_hold_the_true_ap_of_few_positives(rng, count):
    def draw(scans):
        hits = [(rng.normal(2), True, i) for i in range(scans) if rng.random() < 0.9]
        return Ranking.of(hits + [(rng.normal(), False, i) for i in range(scans)], [1] * scans)

    true_ap, scans = draw(20_000).average_precision(), [scan("a")] * count
    intervals = [summarise(scans, {"gun": draw(count)})["intervals"]["map"] for _ in range(100)]
    assert sum(low <= true_ap <= high for low, high in intervals) >= 93


def test_scans_with_one_name_keep_their_own_results():
    scans, detections = [scan("a", (gun(A),)), scan("a", ())], [[found("a", 1, A)], []]
    assert rank_detections(scans, detections, "gun").correct.tolist() == [True]
    assert bag_scores(scans, detections, "gun").tolist() == [1, matching.NO_DETECTION]
    with pytest.raises(InputError, match="2 scans are named 'a'"):
        bag_scores(scans, detections[0], "gun")
    with pytest.raises(InputError, match="2 scans, but detections for 1"):
        rank_detections(scans, detections[:1], "gun")


def test_the_confusion_matrix_worked_by_hand():
    def at(x):
        return x, 0, x + 10, 10

    labels = ["gun", "gun", "knife", "knife", "knife"]
    objects = [Annotation(label, at(20 * k), difficult=k == 4) for k, label in enumerate(labels)]
    detections = [
        Detection("a", label, score, {0: at(x)})
        for label, score, x in [
            ("knife", 0.9, 0),  # on a gun that is also found
            ("gun", 0.8, 0),
            ("gun", 0.7, 1),  # a second box
            ("knife", 0.9, 20),  # the other gun, confused
            ("gun", 0.2, 20),  # under the threshold
            ("gun", 0.9, 46),  # too far from its knife
            ("knife", 0.6, 60),
            ("knife", 0.9, 80),  # difficult
        ]
    ]
    box_set = box_sets.in_views([scan("a", tuple(objects))], detections, ["gun", "knife"])
    matrix = confusion.confusion_matrix(matching.match(box_set), {"gun": 0.5, "knife": None})
    assert matrix.tolist() == [[1, 1, 0], [0, 1, 1], [2, 1, 0]]


def test_a_class_without_a_threshold_takes_that_of_its_best_f1():
    ranking = Ranking.of([(5, True, 0), (4, False, 0), (3, True, 0), (2, False, 0)], [2])
    rankings = {"given": ranking, "fitted": ranking, "never found": Ranking.of([], [1])}
    thresholds = confusion.score_thresholds(rankings, {"given": 9})
    assert thresholds == pytest.approx({"given": 9, "fitted": 3, "never found": 6})
    assert thresholds["fitted"] < 3


def test_crowded_images_are_matched_without_a_matrix_of_all_pairs():
    grid = [(x, y, x + 9, y + 9) for x in range(0, 400, 10) for y in range(0, 300, 10)]
    scans, detections = [scan("a", tuple(map(gun, grid)))], [found("a", 1, box) for box in grid]
    tracemalloc.start()
    matches = matching.match(box_sets.in_views(scans, detections, ["gun"]))
    coco.score(matches.box_set)
    matrix = confusion.confusion_matrix(matches, {"gun": None})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matrix[0, 0] == len(grid) and peak < 2 * len(grid) ** 2  # bytes


def test_the_summary_of_whole_bags_worked_by_hand():
    scans = [scan("a", (gun(A),) if holds else ()) for holds in (1, 0, 1, 1, 0)]
    summary = summarise(scans, {"gun": rank_bags(scans, [5, 4, 3, 2, 1], "gun")})
    assert summary["map"] == pytest.approx((1 + 3 / 4 + 3 / 4) / 3)
    assert summary["positives"] == {"gun": 3}
