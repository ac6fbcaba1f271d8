"""Tuned CPU operators on NumPy arrays, one cloud at a time. Only `layers` and `pooling` need torch."""
