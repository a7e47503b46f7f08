"""What everything runs on: Numba, vector instructions, threads, atomic files and model files."""
