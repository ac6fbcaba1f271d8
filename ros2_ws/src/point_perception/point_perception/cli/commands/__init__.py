"""One file per command. The file NAME.py defines the function NAME."""
