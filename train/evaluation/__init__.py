"""Test sets and the scorecard."""
