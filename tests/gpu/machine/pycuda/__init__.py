"""Stands in for pycuda: see driver.py."""

VERSION_TEXT = "emulated"
