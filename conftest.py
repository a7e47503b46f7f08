"""Doctests are collected by importing each module, which the networks' cannot be without torch."""

from importlib.util import find_spec

collect_ignore = [] if find_spec("torch") else ["xraybow/baselines"]
