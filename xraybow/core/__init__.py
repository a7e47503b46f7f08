"""The types that every part shares: scans, boxes, scanner geometry, errors and estimators."""
