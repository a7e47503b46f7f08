"""`xraybow benchmark`: what each method costs, and the published results beside it."""
