"""Scoring: detections are matched to the truth, ranked, and summed up with intervals."""

from xraybow.evaluation.coco import coco_metrics
from xraybow.evaluation.matching import bag_scores, rank_bags, rank_classes, rank_detections
from xraybow.evaluation.ranking import Ranking
from xraybow.evaluation.summary import compare, summarise

__all__ = [
    "Ranking",
    "bag_scores",
    "coco_metrics",
    "compare",
    "rank_bags",
    "rank_classes",
    "rank_detections",
    "summarise",
]
