"""How often the promised false-alarm rate holds: `python -m benchmarks.false_alarms`.

One small model scores a pool of simulated clean bags in one view. The pool stands for all clean
bags: the thresholds' bags are drawn from it, and the share of it that they stop is the true rate.
"""

import numpy as np

import xraybow
from benchmarks.common import header, row
from xraybow.core.scan import Scan, as_scans
from xraybow.screening.thresholds import bags_needed
from xraybow.screening.tuning import ScoredBags, fit_thresholds
from xraybow.simulation import simulate_clean, simulate_dataset

POOL, DRAWS = 4000, 1000
SETTINGS = ((0.05, 1), (0.05, 3), (0.05, 9), (0.01, 3), (0.01, 9))  # the rate, and its cuts


def first_views(scans: tuple[Scan, ...]) -> list[Scan]:
    return [scan.select_views([0]) for scan in scans]


def main() -> None:
    model = xraybow.make_detector("cascade-fast", effort=0.2, n_jobs=1)
    model.fit(first_views(simulate_dataset(100, 0).train), clean=first_views(simulate_clean(80)))
    shield, known = model.opaque_alarm_, model.threshold_report_.threat_scores
    pool = ScoredBags.of(model, first_views(simulate_clean(POOL, "test")), shield.size)
    no_threats, stand_in = ScoredBags.of(model, []), as_scans([np.zeros((1, 1))])
    random = np.random.default_rng(0)

    def true_rate(rate: float, bags: int) -> float | None:
        drawn = random.integers(POOL, size=bags)
        screened = drawn[drawn < len(pool.scans)]
        refusals = ["refused"] * (bags - len(screened))
        sample = pool.scores[screened], pool.opacities[screened]
        clean = ScoredBags(stand_in * len(screened), *sample, refusals)
        alarms, opaque, report = fit_thresholds(model, rate, clean, no_threats, known, shield)
        if report.false_alarm_rate is None:
            return None
        flagged = (pool.scores > [alarm.threshold for alarm in alarms]).any(axis=1)
        return ((flagged | (pool.opacities > opaque.threshold)).sum() + len(pool.refusals)) / POOL

    print(f"{len(pool.refusals)} of the {POOL:,} bags are not screened.")
    header("promised, %", "bags", "draws with a promise", "it holds in, %", "mean true rate, %")
    for rate, cuts in SETTINGS:
        bags = bags_needed(rate, cuts)
        drawn = (true_rate(rate, bags) for _ in range(DRAWS))
        rates = np.array([each for each in drawn if each is not None])
        row([100 * rate, bags, len(rates), 100 * (rates <= rate).mean(), 100 * rates.mean()])


if __name__ == "__main__":
    main()
