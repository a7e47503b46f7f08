"""Speed against peers, and the paper's studies. docs/benchmarks.md lists the commands."""
