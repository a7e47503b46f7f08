"""The parts of `CascadeDetector`: points, stages of soft words, and box votes."""
