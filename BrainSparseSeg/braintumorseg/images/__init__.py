"""Reading, grids, registration, brain masks and label conventions."""
