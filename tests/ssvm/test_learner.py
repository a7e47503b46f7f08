"""The learner on small localisation problems, against a general QP solver over all boxes."""

import itertools

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from xraybow.core import boxes
from xraybow.detection.ess.problem import Example, LocalisationProblem
from xraybow.ssvm import NSlackSVM

SIDE, WORDS = 4, 5
CELLS = np.mgrid[:SIDE, :SIDE].reshape(2, -1).T + 0.5
SPANS = list(itertools.combinations(range(SIDE + 1), 2))
OUTPUTS = np.array([(0, 0, 0, 0)] + [(a, c, b, d) for a, b in SPANS for c, d in SPANS])


def examples(seed, count=6):
    rng, made = np.random.default_rng(seed), []
    for i in range(count):
        truth = OUTPUTS[rng.integers(1, len(OUTPUTS))] if i % 3 else None
        bins = rng.integers(0, WORDS, (len(CELLS), 1)).astype(np.uint16)
        if truth is not None:
            bins[boxes.inside(CELLS, truth) & (rng.random(len(CELLS)) < 0.7)] = 0
        made.append(Example(CELLS, bins, truth, np.empty((0, 4))))
    return made


def all_constraints(made):
    """Each example's `psi(truth) - psi(y)` and loss for every y, written out plainly."""

    def counts(example, box):
        return np.bincount(example.bins[boxes.inside(CELLS, box), 0], minlength=WORDS)

    squares = [(counts(e, e.truth) ** 2).sum() for e in made if e.truth is not None]

    totals = [counts(e, e.truth).sum() ** 2 for e in made if e.truth is not None]

    def psi(example, box):
        words = counts(example, box)
        return np.r_[
            words / np.mean(squares) ** 0.5, words.sum() / np.mean(totals) ** 0.5, box[2] > 0
        ]

    for example in made:
        truth = OUTPUTS[0] if example.truth is None else example.truth
        losses = (1 - boxes.iou(OUTPUTS, truth)) ** 2
        losses[(truth == OUTPUTS).all(axis=1)] = 0
        yield np.array([psi(example, truth) - psi(example, box) for box in OUTPUTS]), losses


def objective(w, constraints, C):
    return w @ w / 2 + C * sum((losses - rows @ w).max() for rows, losses in constraints)


@pytest.mark.parametrize(("seed", "C"), [(0, 0.1), (1, 1), (2, 1), (3, 10), (4, 100)])
def test_objective_equals_an_independent_qp_solver(seed, C):
    made = examples(seed)
    constraints, size = list(all_constraints(made)), WORDS + 2
    slack_columns = np.repeat(np.eye(len(made)), len(OUTPUTS), axis=0)
    rows, losses = map(np.concatenate, zip(*constraints))
    reference = minimize(
        lambda x: x[:size] @ x[:size] / 2 / C + x[size:].sum(),
        np.r_[np.zeros(size), np.ones(len(made))],
        jac=lambda x: np.r_[x[:size] / C, np.ones(len(made))],
        constraints=LinearConstraint(np.hstack([rows, slack_columns]), losses),
        method="SLSQP",
        options={"ftol": 1e-11, "maxiter": 500},
    )
    learner = NSlackSVM(LocalisationProblem(made, 1, WORDS))
    w = learner.fit(C, tolerance=1e-6)
    assert objective(w, constraints, C) == pytest.approx(C * reference.fun, rel=1e-5)
    assert learner.primal_curve[-1] == pytest.approx(C * reference.fun, rel=1e-5)
    assert max(learner.dual_curve) <= C * reference.fun * (1 + 1e-6)


def test_many_clean_views_count_as_much_as_the_objects():
    made = examples(0)
    plain, swamped = (LocalisationProblem(made + made[::3] * n, 1, WORDS) for n in (1, 5))
    objectives = []
    for problem in (plain, swamped):
        learner = NSlackSVM(problem)
        learner.fit(1.0, tolerance=1e-6)
        objectives.append(learner.primal_curve[-1])
    assert objectives[1] == pytest.approx(objectives[0], rel=1e-5)


def test_a_warm_start_on_a_subset_reaches_that_subsets_optimum():
    problem, subset = LocalisationProblem(examples(0, 60), 1, WORDS), np.arange(0, 60, 2)
    warm, cold = NSlackSVM(problem), NSlackSVM(problem)
    warm.fit(5.0)
    assert warm.fit(0.5, subset, 1e-7) == pytest.approx(cold.fit(0.5, subset, 1e-7), abs=2e-3)


def test_a_restored_learner_does_not_start_over():
    problem = LocalisationProblem(examples(1, 30), 1, WORDS)
    first, second = NSlackSVM(problem), NSlackSVM(problem)
    first.fit(1.0, tolerance=1e-3)
    second.restore(first.state())
    second.fit(1.0, tolerance=1e-2)
    assert len(second.primal_curve) < len(first.primal_curve) / 2


def test_weights_do_not_depend_on_the_number_of_workers():
    problem = LocalisationProblem(examples(2, 80), 1, WORDS)
    assert np.array_equal(NSlackSVM(problem, 1).fit(1.0), NSlackSVM(problem, 3).fit(1.0))


def test_other_objects_in_the_image_are_disregarded():
    bins, other = np.zeros((len(CELLS), 1), np.uint16), np.array([[1, 1, 3, 3]])
    problem = LocalisationProblem([Example(CELLS, bins, np.array([0, 0, 2, 2]), other)], 1, 1)
    whole = problem.joint_feature(np.array([0]), np.array([[0, 0, 4, 4]])).toarray()
    assert whole[0, 0] == pytest.approx(13 / 4)
