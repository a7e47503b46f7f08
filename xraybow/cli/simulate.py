"""`xraybow simulate`."""

from argparse import Namespace

from xraybow.cli.runs import given
from xraybow.core.errors import InputError
from xraybow.datasets import multiview
from xraybow.simulation import simulate_dataset


def run(options: Namespace) -> None:
    if options.out.exists() and any(options.out.iterdir()):
        raise InputError(f"{options.out}: the folder is not empty; choose a new one")
    data = simulate_dataset(**given(train=options.train, test=options.test), seed=options.seed)
    if not len(data):
        raise InputError("ask for at least one bag")
    multiview.write(data, options.out, options.jobs)
    print(f"Wrote {len(data.train):,} training and {len(data.test):,} test bags to {options.out}")
