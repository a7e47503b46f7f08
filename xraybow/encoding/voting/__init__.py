"""Stages of learned words in which each keypoint votes for a class and a box."""
