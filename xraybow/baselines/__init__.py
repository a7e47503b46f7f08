"""What xraybow is compared with: networks, which need the `baselines` extra, and HOG."""
