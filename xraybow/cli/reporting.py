"""The tables, metrics, plots and page that end `classify`, `detect` and `evaluate`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from xraybow import __version__
from xraybow._runtime import storage
from xraybow._runtime.parallel import parallel_map
from xraybow.cli import runs
from xraybow.core.scan import Dataset, Detection, Scan
from xraybow.evaluation import (
    bag_curves,
    bag_scores,
    box_sets,
    coco,
    confusion,
    rank_bags,
    rank_classes,
    summarise,
)
from xraybow.evaluation.box_sets import Detections
from xraybow.evaluation.matching import CRITERIA, match
from xraybow.evaluation.operating_point import measure
from xraybow.evaluation.ranking import ClassThresholds
from xraybow.features.drawing import as_rgb
from xraybow.report import accuracy, class_labels, mistakes, overlays, page, plots, table
from xraybow.report import operating_point as operating_point_report
from xraybow.report.mistakes import Explain, Mistake
from xraybow.report.page import Illustration, PageSection

_PLOTS = ("precision-recall", "alarm-rates", "confusion-matrix")
REPORT = (
    "metrics.json",
    "report.html",
    "overlays",
    *(f"{name}.{suffix}" for name in _PLOTS for suffix in plots.Plot._fields),
)
TRAINED = ("model.xbow", "detections.json", "detections-by-file", "scores.csv")
_MOST_NOTES = 100
_NO_CLEAN_BAGS = (
    "There are no clean test bags. Each class is set against the bags that hold other threats, "
    "which says little of the false-alarm rate on ordinary luggage."
)


def report_detections(
    folder: Path,
    options: Namespace,
    data: Dataset,
    classes: Sequence[str],
    found: Mapping[str, Detections],
    extra: Mapping[str, Any] | None = None,
    explain: Explain | None = None,
    operating_point: Mapping[str, Any] | None = None,
    thresholds: ClassThresholds | None = None,
    notes: Sequence[str] = (),
    clean: tuple[Sequence[Scan], Detections] = ((), ()),
) -> None:
    """Score each method's detections on the same true boxes. The last method is the run's own.

    `extra` goes into the metrics. `notes` say how the thresholds were set. `clean` are more
    clean bags and the last method's detections in them, which count for bags but not for AP.
    """
    scans, iou = data.test, getattr(options, "iou", CRITERIA["area"].threshold)
    by_scan = {method: box_sets.by_scan(scans, each) for method, each in found.items()}
    matches = {
        method: match(box_sets.in_views(scans, each, classes), "area", iou)
        for method, each in by_scan.items()
    }
    rankings = {method: each.rankings() for method, each in matches.items()}
    *_, own_method = found
    own, own_matches = by_scan[own_method], matches[own_method]

    clean_bags, clean_found = clean[0], box_sets.by_scan(*clean)
    bags = [*scans, *clean_bags]
    in_bags = {own_method: [*own, *clean_found]} if clean_bags else by_scan
    by_bag = {
        method: {c: rank_bags(bags, bag_scores(bags, each, c), c) for c in classes}
        for method, each in in_bags.items()
    }
    run = _Run(
        folder, options, data, rankings, bags, by_bag, operating_point, thresholds or {}, notes
    )

    criteria = {"distance": match(own_matches.box_set, "distance").rankings()}
    if any(detection.box_3d for each in own for detection in each):
        criteria["3d"] = rank_classes(scans, own, classes, "3d")
    shown_above = confusion.score_thresholds(rankings[run.method], thresholds)
    matrix = confusion.confusion_matrix(own_matches, shown_above, iou)
    metrics = run.write_metrics(
        iou=iou,
        **coco.score(own_matches.box_set),
        confusion={"classes": list(classes), "matrix": matrix.tolist(), "thresholds": shown_above},
        criteria={name: summarise(scans, each) for name, each in criteria.items()},
        **extra or {},
    )
    plots.confusion_matrix(matrix, classes).write(folder, "confusion-matrix")

    count = options.overlays
    misses = mistakes.missed_objects(scans, own_matches, shown_above, count)
    # Those in clean bags, which are what stops a belt, take up to half of the places.
    clean_matches = match(box_sets.in_views(clean_bags, clean_found, classes))
    false = mistakes.false_detections(clean_bags, clean_matches, shown_above, (count + 1) // 2)
    false += mistakes.false_detections(scans, own_matches, shown_above, count - len(false))
    run.write_page(
        metrics,
        tables=[accuracy.coco_section(metrics), accuracy.confusion_section(metrics)],
        pictures=[
            *run.mistakes(misses, false, overlays.LEGEND, explain),
            run.examples(own, shown_above),
        ],
    )


def report(
    folder: Path,
    options: Namespace,
    data: Dataset,
    rankings: plots.Rankings,
    extra: Mapping[str, Any] | None = None,
    operating_point: Mapping[str, Any] | None = None,
    thresholds: ClassThresholds | None = None,
    notes: Sequence[str] = (),
    explain: Explain | None = None,
) -> None:
    """The same for rankings of whole bags."""
    run = _Run(
        folder,
        options,
        data,
        rankings,
        data.test,
        rankings,
        operating_point,
        thresholds or {},
        notes,
    )
    metrics = run.write_metrics(**extra or {})
    misses, false_alarms = (
        mistakes.misjudged_bags(
            data.test, rankings[run.method], run.thresholds, holding, options.overlays
        )
        for holding in (True, False)
    )
    pictures = run.mistakes(misses, false_alarms, explain=explain)
    if explain:
        count = min(options.overlays, len(run.classes))
        surest = mistakes.surest_bags(data.test, rankings[run.method], count)
        pictures.insert(0, run.illustrated("What the classifier responds to", surest, "", explain))
    run.write_page(metrics, [], pictures)


@dataclass
class _Run:
    """What the reports on boxes and on whole bags share."""

    folder: Path
    options: Namespace
    data: Dataset
    rankings: plots.Rankings
    bags: Sequence[Scan]
    by_bag: plots.Rankings
    point: Mapping[str, Any] | None
    thresholds: ClassThresholds
    notes: Sequence[str]

    def __post_init__(self) -> None:
        scans = self.data.test
        self.method = list(self.rankings)[-1]
        self.classes = list(self.rankings[self.method])
        self.summaries = {name: summarise(scans, each) for name, each in self.rankings.items()}
        self.settings = {name: str(v) for name, v in runs.given(**vars(self.options)).items()}
        self.clean_bags = sum(bag.is_clean for bag in self.bags)
        self.negatives = "clean bags" if self.clean_bags else "other threat bags"
        if self.clean_bags:
            self.by_bag = {
                name: bag_curves.against_clean_bags(self.bags, each)
                for name, each in self.by_bag.items()
            }

    def write_metrics(self, **more: Any) -> dict[str, Any]:
        """Write `metrics.json`, and print the main figures."""
        bags = {
            label: {
                "detection_rate_at_false_alarm_rate": ranking.detection_rates(),
                "negatives": self.negatives,
            }
            for label, ranking in self.by_bag[self.method].items()
        }
        metrics = {
            "operating_point": self.point or measure([], [], self.classes),
            "thresholds": {label: self.thresholds.get(label) for label in self.classes},
            **self.summaries[self.method],
            "method": self.method,
            "data": self.data.name,
            "simulated": self.data.simulated,
            "compared": {name: s for name, s in self.summaries.items() if name != self.method},
            "bags": bags,
            **more,
            "settings": self.settings | {"xraybow": __version__},
        }
        storage.write_json(self.folder / "metrics.json", metrics)
        if self.point:
            print(f"\n{operating_point_report.text(self.point, self.thresholds, self.notes)}")
        print(f"\n{table.text(table.ap_rows(self.summaries, metrics.get('iou')))}")
        if metrics.get("map_50_95") is not None:
            print(accuracy.coco_line(metrics))
        print(flush=True)
        return metrics

    def write_page(
        self,
        metrics: Mapping[str, Any],
        tables: Sequence[PageSection],
        pictures: Sequence[PageSection],
    ) -> None:
        """Write the curves, and the page with these further sections."""
        if self.point:
            opening = operating_point_report.section(self.point, self.thresholds, self.notes)
        else:
            opening = operating_point_report.NO_THRESHOLDS
        sections = [
            opening,
            PageSection("The weakest classes", accuracy.weakest_classes(metrics)),
            PageSection(
                "Average precision", table=table.ap_rows(self.summaries, metrics.get("iou"))
            ),
            PageSection("By subset", table=table.subset_rows(metrics)),
            *self._curves(),
            *tables,
            *pictures,
            PageSection("Notes on the data", self.data.notes[:_MOST_NOTES]),
        ]
        title = f"xraybow {self.options.command} on {runs.title(self.data)}"
        storage.write_text(self.folder / "report.html", page.render(title, sections, self.settings))
        if legend := class_labels.legend(self.classes):
            print(legend)
        print(f"Results are in {self.folder}; open {self.folder / 'report.html'}")

    def mistakes(
        self,
        misses: Sequence[Mistake],
        false_alarms: Sequence[Mistake],
        legend: str = "",
        explain: Explain | None = None,
    ) -> list[PageSection]:
        """A section for each kind of which there are any."""
        return [
            self.illustrated("The worst misses", misses, legend, explain),
            self.illustrated("The worst false alarms", false_alarms, legend, explain),
        ]

    def illustrated(
        self, title: str, shown: Sequence[Mistake], legend: str, explain: Explain | None
    ) -> PageSection:
        """A section of these scans, with the evidence in them."""
        figures = parallel_map(lambda each: each.illustration(explain), shown, self.options.jobs)
        text = self._legend(f"{legend} {overlays.EVIDENCE_LEGEND * bool(explain)}")
        return PageSection(title, [text] * bool(figures), figures=figures)

    def examples(self, found: Sequence[Sequence[Detection]], above: ClassThresholds) -> PageSection:
        """Write overlays of scans from all through the test split, and show them."""
        scans = self.data.test

        def draw(position: int) -> Illustration:
            scan: Scan = scans[position]
            shown = [
                each
                for each in found[position]
                if each.label in above
                and ((least := above[each.label]) is None or each.score > least)
            ]
            overlays.write_overlay(self.folder / "overlays", scan, shown, self.classes)
            pictures = [
                overlays.thumbnail(
                    as_rgb(view.image()), overlays.marks(scan, k, shown, self.classes)
                )
                for k, view in enumerate(scan.views)
            ]
            return Illustration("", pictures, scan.name)

        count = min(self.options.overlays, len(scans))
        chosen = np.linspace(0, len(scans) - 1, count).astype(int).tolist()
        figures = parallel_map(draw, chosen, self.options.jobs)
        legend = [self._legend(overlays.LEGEND)] * bool(figures)
        return PageSection("An even selection of test scans", legend, figures=figures)

    def _curves(self) -> list[PageSection]:
        overall = None
        if self.point and self.clean_bags:
            overall = bag_curves.any_class(self.by_bag[self.method], self.thresholds)
        # The measured rates belong only on curves that are against clean bags too.
        point = self.point if self.clean_bags else None
        alarms = plots.alarm_rates(self.by_bag, self.negatives, self.thresholds, point, overall)
        precision = plots.precision_recall(self.rankings, self.thresholds)
        alarms.write(self.folder, "alarm-rates")
        precision.write(self.folder, "precision-recall")
        legend = class_labels.legend(self.classes)
        caveat = _NO_CLEAN_BAGS
        if self.clean_bags:
            caveat = f"Each class's own alarm, against the {self.clean_bags:,} clean test bags."
        return [
            PageSection(title, figures=[Illustration("", [plot])], footnotes=[note, legend])
            for title, plot, note in (
                ("Detection and false alarms", alarms, caveat),
                ("Precision and recall", precision, ""),
            )
        ]

    def _legend(self, more: str) -> str:
        return f"True boxes are dashed. {more} {class_labels.legend(self.classes)}"
