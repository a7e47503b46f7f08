"""Detectors to compare with: the DOAM paper's networks, which need the `baselines` extra, and HOG."""
