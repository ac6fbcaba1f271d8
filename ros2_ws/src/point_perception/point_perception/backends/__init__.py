"""Ways to run the networks, behind one small interface."""
