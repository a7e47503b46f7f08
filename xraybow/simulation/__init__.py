"""A simulated four-view, dual-energy line scanner, and the bags that go through it."""

from xraybow.simulation.bags import (
    CLASSES,
    scanner,
    simulate_clean,
    simulate_dataset,
    simulate_scan,
)

__all__ = ["CLASSES", "scanner", "simulate_clean", "simulate_dataset", "simulate_scan"]
