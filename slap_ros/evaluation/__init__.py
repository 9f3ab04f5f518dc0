"""Comparing models: average precision, the paired test, and the gate's regression checks."""
