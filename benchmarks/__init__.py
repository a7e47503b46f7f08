"""Speed against peers, and the paper's studies.

docs/benchmarks.md and docs/accuracy.md list the commands.
"""
