"""Section 3 of Bastan et al. (2013): descriptors, kernels, and ways of joining views."""

from collections.abc import Sequence
from dataclasses import replace

import xraybow
from benchmarks.common import header, parts, real_data, row
from xraybow._runtime.parallel import parallel_map
from xraybow.classification import BagClassifier
from xraybow.core.scan import Dataset, Scan, single_views
from xraybow.encoding import BagOfWords
from xraybow.encoding.extraction import parse_feature
from xraybow.evaluation import rank_bags, summarise
from xraybow.kernels import KERNELS
from xraybow.report.table import percent
from xraybow.simulation import simulate_dataset

# The paper's positive bags, in training and in testing.
_POSITIVES = {"laptop": (131, 119), "handgun": (347, 322), "bottle": (88, 92)}
_ALL_FIVE = "heslap-sift+cspin,harlap-sift+cspin,super-cspin"
_FEATURES = [f"heslap-{name}" for name in ("sift", "gloh", "csift", "spin", "espin", "cspin")]
_FEATURES += ["super-cspin", "heslap-sift+cspin", _ALL_FIVE]


def channels(feature: str) -> list[tuple[str, tuple[str, ...]]]:
    return [(s.detector, channel) for s in parse_feature(feature) for channel in s.channels]


class Study:
    """Counts every scan's words once, for all features."""

    def __init__(self, data: Dataset, features: Sequence[str]) -> None:
        wanted = dict.fromkeys(pair for feature in features for pair in channels(feature))
        by_detector = {d: "+".join(c[0] for each, c in wanted if each == d) for d, _ in wanted}
        self._all = ",".join(f"{detector}-{names}" for detector, names in by_detector.items())
        self._data, self._encoder = data, BagOfWords(self._all).fit(data.train)
        self._counts = dict(
            zip((s.name for s in data), parallel_map(self._encoder.count, list(data)))
        )

    def _split(self, label: str, test: bool) -> list[Scan]:
        scans = self._data.test if test else self._data.train
        if not self._data.simulated:
            return list(scans)
        positives = [scan for scan in scans if scan.holds(label)][: _POSITIVES[label][test]]
        return positives + [scan for scan in scans if not scan.holds(label)]

    def scores(self, label: str, feature: str, kernel: str, rules: Sequence[str]) -> list[str]:
        """AP with its interval under each rule. All but `bag` share one trained model."""
        chosen = [channels(self._all).index(pair) for pair in channels(feature)]
        train, test = self._split(label, False), self._split(label, True)
        seen, unseen = (
            [self._counts[s.name][:, :, chosen] for s in each] for each in (train, test)
        )
        model = BagClassifier(kernel=kernel, multiview=rules[0].replace("single", "avg"), n_jobs=1)
        model.classes_, model.encoder_ = (label,), self._encoder
        model.fit_counts(train, seen)
        cells = []
        for rule in rules:
            if rule == "single":  # judged view by view, and resampled bag by bag
                views = [view[None] for each in unseen for view in each]
                ranking = rank_bags(single_views(test), model.decide_counts(views)[:, 0], label)
                per_bag = len(views) // len(test)
                positives = ranking.positives.reshape(-1, per_bag).sum(axis=1)
                ranking = replace(ranking, scans=ranking.scans // per_bag, positives=positives)
            else:
                scores = model.set_params(multiview=rule).decide_counts(unseen)[:, 0]
                ranking = rank_bags(test, scores, label)
            summary = summarise(test, {label: ranking})
            cells.append(percent(summary["map"], summary["intervals"]["map"]))
        return cells

    def rows(self, feature: str, kernel: str, *rules: str) -> list[tuple[str, ...]]:
        work = parallel_map(lambda c: self.scores(c, feature, kernel, rules), self._data.classes)
        return list(zip(*work))


def single_view(data: Dataset, features: Sequence[str]) -> Study:
    study = Study(data, features)
    header(f"{data.name}: feature", *data.classes)
    for feature in features:
        row([f"`{feature}`", *study.rows(feature, "intersection", "single")[0]])
    header("kernel, on `heslap-sift+cspin`", *data.classes)
    for kernel in KERNELS:
        row([kernel, *study.rows("heslap-sift+cspin", kernel, "single")[0]])
    return study


def simulated() -> None:
    data = simulate_dataset(900, 1000, seed=21)
    study = single_view(data, _FEATURES)
    header("views, on all five features", *data.classes)
    for rules in (("single", "max", "avg"), ("bag",)):
        for rule, cells in zip(rules, study.rows(_ALL_FIVE, "intersection", *rules)):
            row([rule, *cells])


def opixray() -> None:
    features = [feature for feature in _FEATURES if "espin" not in feature]
    data = xraybow.load_dataset(real_data() / "opixray")
    single_view(replace(data, train=data.train[::3]), features)


if __name__ == "__main__":
    parts({"simulated": simulated, "opixray": opixray})
