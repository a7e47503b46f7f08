"""The parts of `CascadeDetector`: points, stages of soft words, box votes, and linked views."""
