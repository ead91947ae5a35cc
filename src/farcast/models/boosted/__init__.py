"""Gradient-boosted trees on top of ridge."""
