"""Point operators."""
