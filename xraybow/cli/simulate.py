"""`xraybow simulate`."""

from argparse import Namespace

from xraybow.core.errors import InputError
from xraybow.core.scan import Dataset
from xraybow.datasets import multiview
from xraybow.simulation import simulate_clean, simulate_dataset
from xraybow.simulation.bags import TEST_BAGS, TRAIN_BAGS


def run(options: Namespace) -> None:
    if options.out.exists() and any(options.out.iterdir()):
        raise InputError(f"{options.out}: the folder is not empty; choose a new one")
    train = TRAIN_BAGS if options.train is None else options.train
    test, seed = TEST_BAGS if options.test is None else options.test, options.seed
    if not train + test:
        raise InputError("ask for at least one bag")
    if options.clean:
        splits = simulate_clean(train, "train", seed), simulate_clean(test, "test", seed)
        data = Dataset("simulated clean bags", (), *splits, simulated=True)
    else:
        data = simulate_dataset(train, test, seed)
    data = data.select_views(range(options.views)) if options.views else data
    multiview.write(data, options.out, options.jobs)
    print(f"Wrote {len(data.train):,} training and {len(data.test):,} test bags to {options.out}")
