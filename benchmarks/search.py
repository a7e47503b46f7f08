"""Box search against textbook ESS, and training against dlib."""

import time
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from benchmarks import textbook
from benchmarks.common import header, parts, row, timed
from xraybow.core.scan import Dataset, View, as_scans
from xraybow.detection import SubwindowDetector
from xraybow.detection.ess.locating import Locator
from xraybow.detection.ess.problem import Example, LocalisationProblem
from xraybow.encoding import BagOfWords, Words
from xraybow.search import Points, best_box, best_linked_boxes
from xraybow.simulation import scanner, simulate_dataset
from xraybow.ssvm import NSlackSVM

_SHAPE = (954, 1225)
_STEP_MM = 4  # across the tunnel, and along the belt, where a line is 1 mm


@cache
def trained() -> tuple[Dataset, SubwindowDetector, list[list[Words]]]:
    data = simulate_dataset(150, 100, seed=11)
    model = SubwindowDetector("sift+cspin").fit(data.train, set_thresholds=False)
    return data, model, model.encode(data.test)


def compare(weights: str, case: str, problems: Sequence[Points]) -> None:
    ours, theirs, stopped = [], [], 0
    for problem in problems:
        ms, found = timed(lambda p=problem: best_box(*p), 3)
        ours.append(ms)
        ms, score = timed(lambda p=problem: textbook.best_score(*p), 3, 0.2)
        theirs.append(ms)
        stopped += np.isnan(score)
        assert np.isnan(score) or np.isclose(score, found.score), (score, found)
    points = int(np.mean([len(each.xy) for each in problems]))
    over = "over " * bool(stopped)
    ratio = f"{over}{sum(theirs) / sum(ours):.1f}x"
    row([weights, case, points, np.mean(ours), f"{over}{np.mean(theirs):,.1f}", ratio])


def _start_2d() -> None:
    problem = Points(np.ones((1, 2)), np.ones(1), (4, 4))
    best_box(*problem), textbook.best_score(*problem)
    header("weights", "case", "points", "ms", "textbook ms", "ratio")


def random_weights() -> None:
    _start_2d()
    random = np.random.default_rng(0)
    cases = {"clear object": (-0.3, 3), "faint object": (-0.3, 0.7)}
    cases |= {"clean, mean -0.05": (-0.05, 0), "clean, mean -0.3": (-0.3, 0)}
    for count in (5000, 50_000):
        for case, (mean, lift) in cases.items():
            problems = []
            for _ in range(6 if lift or count < 10_000 else 2):
                xy, weights = (
                    random.random((count, 2)) * _SHAPE[::-1],
                    random.normal(mean, 1, count),
                )
                weights[(abs(xy - random.uniform(200, 750, 2)) < (90, 60)).all(axis=1)] += lift
                problems.append(Points(xy, weights, _SHAPE))
            compare("random", case, problems)


def trained_weights() -> None:
    """The handgun model's words, at more points than it was trained with."""
    data, model, words = trained()
    locator, random = model.locator("handgun"), np.random.default_rng(0)
    best = [best_box(*locator.points(each[1]), cell=locator.cell).score for each in words]
    ranked = np.argsort(best)
    threats = [i for i in ranked if data.test[i].holds("handgun")]
    clean = [i for i, scan in enumerate(data.test) if not scan.holds("handgun")]
    _start_2d()
    for count in (5000, 50_000):
        cases = {"clear object": threats[-6:], "faint object": threats[:6], "clean": clean[:4]}
        for case, members in cases.items():
            views = [data.test[i].views[1] for i in members]
            compare(
                "trained", case, [dense(model.encoder_, v, locator, count, random) for v in views]
            )


def dense(
    encoder: BagOfWords, view: View, locator: Locator, count: int, random: np.random.Generator
) -> Points:
    """About `count` weighted points, from copies of the view at random shifts of the grid."""
    image, xy, weights = view.image(), [], []
    while sum(map(len, xy)) < count:
        dx, dy = random.integers(0, locator.cell, 2)
        shifted = as_scans([image[dy:, dx:]])[0].views[0]
        points = locator.points(encoder.encode(shifted))
        xy.append(np.add(points.xy, (dx, dy)) + random.uniform(-1, 1, points.xy.shape))
        weights.append(points.weights)
    chosen = random.permutation(sum(map(len, xy)))[:count]
    return Points(np.vstack(xy)[chosen], np.hstack(weights)[chosen], image.shape[:2])


def four_views() -> None:
    data, model, words = trained()
    paper = textbook.PaperSearch(scanner(), _STEP_MM, _STEP_MM)
    times: dict[bool | None, list[tuple[float, float]]] = {True: [], False: []}
    for label in model.classes_:
        locator = model.locator(label)
        for scan, each in zip(data.test[:50], words):
            views, limits = [locator.points(view) for view in each], locator.limits

            def exact(views: list[Points] = views, limits: Sequence = limits) -> None:
                best_linked_boxes(views, scanner(), limits=limits, cell=_STEP_MM, step_mm=_STEP_MM)

            if not times[True] and not times[False]:
                exact(), paper(views, limits)
            theirs = timed(lambda v=views, at=limits: paper(v, at), 1)[0]
            times[scan.holds(label)].append((timed(exact, 1)[0], theirs))
    header("bags", "searches", "statistic", "exact, ms", "paper's with ESS, ms", "ratio")
    for holds, pairs in times.items():
        for name, (ours, theirs) in (
            ("mean", np.mean(pairs, 0)),
            ("99%", np.percentile(pairs, 99, 0)),
        ):
            row(
                [
                    "threat" if holds else "clean",
                    len(pairs),
                    name,
                    ours,
                    theirs,
                    f"{theirs / ours:.1f}x",
                ]
            )


class DlibProblem:
    """The same oracle, in dlib's interface. `converting` adds up the cost of its vector type."""

    def __init__(self, problem: LocalisationProblem, C: float, epsilon: float) -> None:
        import dlib

        self._problem, self._vector, self.converting = problem, dlib.vector, 0.0
        self.num_samples = len(problem.truth)
        self.num_dimensions = problem.joint_feature(np.arange(1), problem.truth[:1]).shape[1]
        self.C, self.epsilon = C * self.num_samples, epsilon  # dlib averages the slacks

    def _psi(self, example: np.ndarray, output: np.ndarray) -> object:
        start = time.perf_counter()
        psi = self._vector(self._problem.joint_feature(example, output).toarray()[0].tolist())
        self.converting += time.perf_counter() - start
        return psi

    def get_truth_joint_feature_vector(self, index: int) -> object:
        return self._psi(np.array([index]), self._problem.truth[[index]])

    def separation_oracle(self, index: int, current: Sequence[float]) -> tuple[float, object]:
        start, example = time.perf_counter(), np.array([index])
        if (current[0], current[len(current) - 1]) != getattr(self, "_ends", None):
            self._w = np.array(current)
            self._ends = self._w[0], self._w[-1]
        self.converting += time.perf_counter() - start
        output, _ = self._problem.loss_augmented_inference(example, self._w, np.array([-1e30]))
        return float(self._problem.loss(example, output)[0]), self._psi(example, output)


def training() -> None:
    import dlib

    data, model, words = trained()
    header(
        "class",
        "examples",
        "objective",
        "s",
        "s, two threads",
        "dlib's objective",
        "s",
        "s in its types",
        "ratio",
        "two threads",
    )
    training_words = model.encode(data.train)
    for label, large in product(["handgun", "bottle"], [False, True]):
        scans = zip(data.test + data.train * large, words + training_words)
        pairs = [pair for scan, each in scans for pair in zip(scan.views, each)]
        examples = [
            Example(
                each.xy, each.indices[0], next(iter(view.boxes(label)), None), view.boxes(label)[1:]
            )
            for view, each in pairs
        ]
        problem = LocalisationProblem(examples, model.encoder_.spacing_, model.encoder_.n_bins_)
        everything = np.arange(len(examples))

        def objective(
            w: np.ndarray, problem: LocalisationProblem = problem, all_: np.ndarray = everything
        ) -> float:
            values = problem.loss_augmented_inference(all_, w, np.full(len(all_), -1e30))[1]
            return float(
                w @ w / 2 + (values - problem.joint_feature(all_, problem.truth) @ w).sum()
            )

        ms, w = timed(lambda p=problem: NSlackSVM(p, n_jobs=1).fit(1.0), 2)
        both = timed(lambda p=problem: NSlackSVM(p, n_jobs=2).fit(1.0), 2)[0]
        # dlib gets the loosest tolerance at which it comes within 0.5% of our objective.
        for epsilon in (0.016, 0.008, 0.004, 0.002, 0.001, 0.0005):
            peer = DlibProblem(problem, 1.0, epsilon)
            theirs, solution = timed(lambda p=peer: dlib.solve_structural_svm_problem(p), 1)
            reached = objective(np.array(solution))
            if reached <= 1.005 * objective(w):
                break
        net = theirs / 1000 - peer.converting
        figures = (objective(w), ms / 1000, both / 1000, reached, net, peer.converting)
        row([label, len(examples), *figures, *(f"{1000 * net / each:.1f}x" for each in (ms, both))])


if __name__ == "__main__":
    parts(
        {
            "random": random_weights,
            "trained": trained_weights,
            "3d": four_views,
            "training": training,
        }
    )
