"""Synthesises training batches from photos."""
