"""The names of the degradations and the bundled models. This module has no imports."""

# The order is that of MTAIR's codebooks and of every label vector.
DEGRADATIONS = ("noise", "rain", "haze", "blur", "low light")
SCENE_DEGRADATIONS = ("haze", "low light")
DETAIL_DEGRADATIONS = ("noise", "rain", "blur")
SCENE_INDICES = [DEGRADATIONS.index(name) for name in SCENE_DEGRADATIONS]
BUNDLED_MODELS = ("mtair", "dasl")
