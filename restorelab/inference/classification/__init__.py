"""Classifies noise, rain and blur from crops of a photo, before any tile is restored."""
