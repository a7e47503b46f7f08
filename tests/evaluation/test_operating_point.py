from types import SimpleNamespace

import pytest
from scipy.stats import binomtest

from xraybow.core.scan import Annotation, Scan, View
from xraybow.evaluation.intervals import clopper_pearson
from xraybow.evaluation.operating_point import measure


def bag(*labels, annotated=True, difficult=False):
    objects = tuple(Annotation(label, (0, 0, 9, 9), difficult) for label in labels)
    return Scan("same name", (View("a", None, objects=objects if annotated else None),))


def verdict(status, *alarms):
    return SimpleNamespace(status=status, alarms=alarms)


def test_rates_worked_by_hand():
    judged = [
        (bag("gun"), verdict("flagged", "gun")),
        (bag("gun", "knife"), verdict("flagged", "gun")),
        (bag("knife"), verdict("clear")),
        (bag("knife"), verdict("not screened")),
        (bag(), verdict("flagged", "knife")),
        (bag(), verdict("flagged")),
        (bag(), verdict("not screened")),
        (bag(), verdict("clear")),
        (bag(), verdict("clear")),
        (bag("laptop"), verdict("flagged", "gun")),
        (bag("gun", difficult=True), verdict("clear")),
        (bag(annotated=False), verdict("flagged", "gun")),
    ]
    point = measure(*zip(*judged), ["gun", "knife"])
    assert (point["detection_rate"], point["false_alarm_rate"]) == (0.5, 0.6)
    assert point["not_screened"] == {"threat": 1, "clean": 1}
    assert point["classes"]["knife"]["counts"] == {
        "detection_rate": [1, 3],
        "recognition_rate": [0, 3],
        "false_alarm_rate": [1, 5],
    }
    assert point["projected"] is None


def test_other_threat_bags_and_projected_ones_measure_no_false_alarm_rate():
    scans, verdicts = [bag("gun"), bag("knife")], [verdict("flagged", "gun"), verdict("clear")]
    point = measure(scans, verdicts, ["gun", "knife"], projected=(scans[1:], verdicts[1:]))
    for each in (point, point["classes"]["gun"], point["projected"]):
        assert each["false_alarm_rate"] is each["intervals"]["false_alarm_rate"] is None
    assert (point["detection_rate"], point["projected"]["detection_rate"]) == (0.5, 0)


@pytest.mark.parametrize(("hits", "bags"), [(0, 9), (4, 4), (12, 27)])
def test_intervals_are_scipys(hits, bags):
    assert clopper_pearson(hits, bags) == pytest.approx(binomtest(hits, bags).proportion_ci())
