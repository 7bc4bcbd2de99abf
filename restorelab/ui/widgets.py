"""Components that several tabs use. Their client-side behaviour is in browser/."""

import html
import json
from dataclasses import dataclass
from typing import Any

import gradio as gr

from restorelab.limits import MAX_PAGE_BATCH, MAX_UPLOAD_BYTES
from restorelab.names import BUNDLED_MODELS, DEGRADATIONS
from restorelab.settings import MAX_AMOUNT, SUFFIXES, get_option_name
from restorelab.ui.app_state import AppState
from restorelab.ui.live_view import add_browser_listener
from restorelab.ui.uploads import EXAMPLE_FILES

HIDDEN_CLASS = "is-hidden"


def create_widget(mount_function: str, markup: str, value: str = "", **options: Any) -> gr.HTML:
    """Return HTML that the browser passes to `lab[mount_function]`. A control's value is JSON."""
    script = f"lab.{mount_function}({{element, props, watch, upload}})"
    return gr.HTML(
        value, html_template=markup, js_on_load=script, apply_default_css=False, **options
    )


def create_channel(name: str) -> gr.Textbox:
    """Return a hidden output that widgets subscribe to.

    The DOM element whose id is `name` carries the output's stale mark.
    """
    channel = gr.Textbox(visible=False, elem_id=name)
    add_browser_listener([channel.change], f"text => lab.publish('{name}', text)", [channel])
    return channel


@dataclass(frozen=True)
class ChannelMessage:
    """A channel's value. It keeps each `Resource` in `content` alive, and sends it as a URL."""

    content: object

    def __str__(self) -> str:
        return json.dumps(self.content, default=lambda resource: resource.url)


def create_plain_text(elem_id: str, value: str = "") -> gr.HTML:
    """Return an output for text that may contain file names, which Markdown would interpret."""
    markup = '<p class="plain" role="status"></p>'
    return create_widget("mountText", markup, value, elem_id=elem_id)


def create_expandable_text(elem_id: str, value: str = "") -> gr.HTML:
    """Return a plain text output of a fixed number of lines, with a button that shows the rest."""
    markup = '<div class="expandable"><p class="plain" role="status"></p><button></button></div>'
    return create_widget("mountExpandableText", markup, value, elem_id=elem_id)


def create_file_picker(
    elem_id: str, label: str, multiple: bool = False, primary: bool = False
) -> gr.HTML:
    """Return a control whose value is `PickedFiles`. A `primary` one offers Paste and examples.

    It has no `accept` filter: the server identifies a format by the file's content.
    """
    examples = "".join(
        f'<button data-path="{key}" data-name="{path.name}">'
        f"{key.removeprefix('example ').capitalize()}</button>"
        for key, path in EXAMPLE_FILES.items()
    )
    extras = f'<button class="paste">Paste</button><span class="examples">{examples}</span>'
    list_controls = f'<output data-max-count="{MAX_PAGE_BATCH}"></output>'
    list_controls += '<button class="clear">Remove all</button>'
    markup = f"""<div class="picker controls" data-max-bytes="{MAX_UPLOAD_BYTES}">
        <label>{html.escape(label)}<input type="file" {"multiple" if multiple else ""}></label>
        {list_controls if multiple else ""}
        <ul></ul>{extras if primary else ""}<p role="alert"></p></div>"""
    return create_widget("mountPicker", markup, "[]", elem_id=elem_id)


def create_amount_sliders(elem_id: str, findings_channel: str = "") -> gr.HTML:
    """Return a control whose value maps each of the five options to "auto" or an amount.

    With a `findings_channel`, it shows each degradation's probability beside its slider.
    """
    rows = "".join(
        f"""<label><span>{name.capitalize()}</span>
        <input type="range" name="{get_option_name(name)}" min="0" max="{MAX_AMOUNT}" step="0.05"
            aria-label="Amount for {name}"><output></output></label>"""
        for name in DEGRADATIONS
    )
    findings = f'<div id="{findings_channel}" class="findings"></div>' if findings_channel else ""
    markup = f"""<div class="amounts controls"><div class="sliders">
        <header><span>Remove</span><button>All automatic</button></header>{rows}</div>
        {findings}</div>"""
    default = json.dumps(dict.fromkeys(map(get_option_name, DEGRADATIONS), "auto"))
    return create_widget("mountAmounts", markup, default, elem_id=elem_id)


def make_visibility_update(is_visible: bool) -> dict[str, Any]:
    """Show or hide a container with CSS. Gradio's `visible` would rebuild its children."""
    return gr.update(elem_classes=[] if is_visible else [HIDDEN_CLASS])


def get_model_title(name: str) -> str:
    return name.upper() if name in BUNDLED_MODELS else name


def create_model_selector(app: AppState, **options: Any) -> gr.Radio:
    choices = [(get_model_title(name), name) for name in app.models]
    return gr.Radio(choices, value=BUNDLED_MODELS[0], label="Model", **options)


def create_output_options() -> list[Any]:
    """Return the controls for the last three parameters of `RestoreRequest.create`."""
    formats = [(name.upper(), name) for name in SUFFIXES]
    return [
        gr.Slider(0, 1, 1, step=0.05, label="Strength"),
        gr.Radio(formats, value="png", label="Save as"),
        gr.Checkbox(label="Keep the GPS position"),
    ]
