"""The detail stage: the chosen network removes noise, rain and defocus, in tiles."""
