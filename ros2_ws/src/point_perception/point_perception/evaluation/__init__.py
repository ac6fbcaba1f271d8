"""Replay of recordings, data sets, metrics and reports."""
