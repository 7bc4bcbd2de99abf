"""Batch restoration, for the command and the page. Importing it does not import PyTorch."""
