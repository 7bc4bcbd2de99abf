"""Builds the network that a configuration describes."""

from restorelab.models.config import ModelConfig, PaperSceneConfig, PlainSceneConfig
from restorelab.models.paper_scene import PaperScene
from restorelab.models.plain_scene import PlainScene
from restorelab.models.restorer import PlainRestorer, Restorer, SteeredRestorer
from restorelab.models.scene import SceneStage

Network = Restorer | SceneStage


def build_network(config: ModelConfig) -> Network:
    """Return a network with random weights, in train mode, whose `config` attribute is `config`."""
    if isinstance(config, PlainSceneConfig):
        return PlainScene(config)
    if isinstance(config, PaperSceneConfig):
        return PaperScene(config)
    return SteeredRestorer(config) if config.inference.steered else PlainRestorer(config)
