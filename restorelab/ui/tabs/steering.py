"""The panel beside a result: the five amounts, the findings, and how each paper uses them."""

import base64
import io

import gradio as gr
import numpy as np

from restorelab.models.attribution import get_paper_name
from restorelab.models.files import ModelPaths
from restorelab.models.storage import load_networks
from restorelab.photo import Photo
from restorelab.photo.photo import Pixels, convert_dtype, to_pillow
from restorelab.result import Result
from restorelab.settings import get_option_name
from restorelab.ui.jobs import Updates
from restorelab.ui.widgets import ChannelMessage, create_amount_sliders, create_channel

AMOUNTS_HELP = "Move a slider: 0 keeps that degradation, 1 removes it, and 2 overcorrects."
MTAIR_HELP = """**MTAIR** keeps one learnt prompt for each degradation. The bars are how it mixes
them, and they drive the result: lower an amount, and its bar falls and the degradation returns."""
DASL_HELP = """**DASL** sorts degradations into those of a photo's singular *vectors* (noise, rain,
blur) and of its singular *values* (haze, darkness), and has an operator for each kind. The
verdict under the result says whether this photo agrees."""
KERNEL_LABEL = "The camera's path, from the shake stage"
KERNEL_DISPLAY_SIZE = 128


class SteeringPanel:
    def __init__(self) -> None:
        self.amounts = create_amount_sliders("amounts", findings_channel="findings")
        self.findings = create_channel("findings")
        self.kernel = gr.HTML(elem_id="camera-path", apply_default_css=False)
        self.help_text = gr.Markdown(AMOUNTS_HELP, elem_id="lesson")
        self.empty_updates: Updates = {
            self.findings: "",
            self.help_text: AMOUNTS_HELP,
            self.kernel: "",
        }

    def render(self, model: ModelPaths, result: Result) -> Updates:
        network = load_networks(model)[0]
        weights: dict[str, float] = {}
        if network.inference_config.steered:  # Every level then has the same weights.
            weights = next(iter(result.prompt_weights.values()), {})
        findings = {
            get_option_name(name): {
                "score": score,
                "found": name in result.found,
                "amount": result.amounts.get(name),
                "weight": weights.get(name),
            }
            for name, score in result.scores.items()
        }
        is_dasl = get_paper_name(network) == "DASL"
        paper_help = MTAIR_HELP if weights else DASL_HELP if is_dasl else ""
        updates = self.empty_updates | {
            self.findings: ChannelMessage(findings),
            self.help_text: f"{AMOUNTS_HELP} {paper_help}",
        }
        if result.kernel is not None:
            updates[self.kernel] = _render_kernel(result.kernel)
        return updates


def _render_kernel(kernel: Pixels) -> str:
    """Return an HTML figure of the (N,N) blur `kernel`. The square root shows its faint parts."""
    image = Photo(np.sqrt(kernel / kernel.max())[..., None])
    image = image.resize(KERNEL_DISPLAY_SIZE, KERNEL_DISPLAY_SIZE)
    file = io.BytesIO()
    to_pillow(convert_dtype(image.colour, np.uint8)).save(file, "PNG")
    source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    caption = f"{KERNEL_LABEL}. The square is {len(kernel)} px wide; brighter is slower."
    image_tag = f'<img src="{source}" alt="{KERNEL_LABEL}">'
    return f"<figure>{image_tag}<figcaption>{caption}</figcaption></figure>"
