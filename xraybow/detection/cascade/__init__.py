"""The default detector: stages of soft visual words that vote for a class and a box."""
