"""Held-out accuracy, calibration and areas."""
