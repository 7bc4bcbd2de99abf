"""Fits linear classifiers to real and synthetic photos, on frozen features."""
