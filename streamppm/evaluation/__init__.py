"""Splits, metrics, baselines, and the trials behind `verify`."""
