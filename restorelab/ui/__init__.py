"""The page and the web API. Nothing outside this package imports Gradio."""

from restorelab.ui.server import launch

__all__ = ["launch"]
