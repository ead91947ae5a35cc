"""Theta and exponential smoothing. Each origin is fitted on its own recent history, all origins at once."""
