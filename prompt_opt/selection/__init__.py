"""Choosing settings on held-out rows: splits, cross-validation, cuts and calibration."""
