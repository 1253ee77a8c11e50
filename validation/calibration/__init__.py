"""Simulation-based calibration: of posterior draws by their ranks, and of Bayes factors."""
