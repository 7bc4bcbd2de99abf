"""Weights and the app, for Hugging Face."""
