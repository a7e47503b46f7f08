"""What a run shows a person: a table, plots, boxes drawn on scans, and one HTML page."""
