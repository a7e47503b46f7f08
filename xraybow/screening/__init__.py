"""From scores to a verdict on each bag, in one way for every model."""
