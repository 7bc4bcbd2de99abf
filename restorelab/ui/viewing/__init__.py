"""The image viewer, the layers that it displays, and the cache of results behind it."""
