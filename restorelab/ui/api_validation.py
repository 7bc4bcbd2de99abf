"""Validates a request as it was sent, before Gradio converts an input or fetches a URL."""

import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypedDict

import gradio as gr
from fastapi import HTTPException, Request
from fastapi.requests import HTTPConnection
from gradio.data_classes import PredictBody
from gradio_client.utils import is_http_url_like
from pydantic import TypeAdapter, ValidationError

from restorelab.errors import RestoreLabError, SettingError
from restorelab.settings import SUFFIXES, FileFormat
from restorelab.ui.uploads import resolve_upload


class _FileMeta(TypedDict):
    _type: Literal["gradio.FileData"]


class _FileInput(TypedDict):
    path: str
    meta: _FileMeta


# By component class: the validator of its value, and the type's description for error messages.
INPUT_TYPES: dict[type, tuple[TypeAdapter[Any], str]] = {
    gr.File: (
        TypeAdapter(_FileInput),
        "an uploaded file (handle_file(...) in Gradio's client, or an object with the keys path "
        "and meta)",
    ),
    gr.Checkbox: (TypeAdapter(bool), "true or false"),
    gr.Slider: (TypeAdapter(float), "a number"),
    gr.Radio: (TypeAdapter(FileFormat), f"one of {', '.join(SUFFIXES)}"),
    gr.Textbox: (TypeAdapter(str | float), "text or a number"),
}


class ValidatingBlocks(gr.Blocks):
    """Blocks that never fetch a URL. Public endpoints get validated inputs, and paths for files."""

    async def preprocess_data(
        self, block_fn: Any, inputs: list[Any], *args: Any, **kwargs: Any
    ) -> Any:
        with forward_errors_to_client():
            if block_fn.api_visibility == "public":
                return _validate_inputs(block_fn.inputs, inputs)
            # The page sends only scalars. Gradio would fetch a file object nested in any input.
            if any(isinstance(value, dict | list) for value in inputs):
                raise SettingError("This event's inputs must be text, numbers or booleans.")
        return await super().preprocess_data(block_fn, inputs, *args, **kwargs)


@contextmanager
def forward_errors_to_client() -> Iterator[None]:
    """Convert `RestoreLabError` to the one exception whose message Gradio sends."""
    try:
        yield
    except RestoreLabError as error:
        raise gr.Error(str(error), print_exception=False) from None


def _validate_inputs(components: Sequence[Any], values: list[Any]) -> list[Any]:
    """Inputs omitted from the end of a plain HTTP call get their defaults, as in the client."""
    if len(values) > len(components):
        raise SettingError(
            f"This endpoint takes at most {len(components)} inputs, not {len(values)}."
        )
    defaults = [component.value for component in components[len(values) :]]
    return list(map(_validate_input, components, values + defaults))


def _validate_input(component: Any, value: Any) -> Any:
    adapter, description = INPUT_TYPES[type(component)]
    try:
        adapter.validate_python(value, strict=True)
    except ValidationError:
        raise SettingError(
            f"{component.label} must be {description}, not {reprlib.repr(value)}."
        ) from None
    if not isinstance(component, gr.File):
        return value
    if is_http_url_like(value["path"]):
        raise SettingError(
            f"{component.label} must be an uploaded file, not a URL. The server downloads nothing."
        )
    return str(resolve_upload(value["path"]))


async def validate_call_body(connection: HTTPConnection) -> None:
    """Name an unknown endpoint, or an unknown or missing JSON key, in a POST to a `/call/` route.

    It is a FastAPI dependency of every route. Gradio would return a bare 500, or ignore the key.
    """
    if not isinstance(connection, Request) or connection.method != "POST":
        return
    api_name = connection.path_params.get("api_name")
    if api_name is None or "/call/" not in connection.url.path:
        return
    functions = connection.app.get_blocks().fns.values()
    endpoints = {f.api_name: f.inputs for f in functions if f.api_visibility == "public"}
    if api_name not in endpoints:
        raise HTTPException(404, f"Unknown endpoint {api_name!r}; choose {' or '.join(endpoints)}.")
    try:
        body = TypeAdapter(dict[str, Any]).validate_json(await connection.body())
    except ValidationError:
        raise HTTPException(422, "The request's body must be a JSON object.") from None
    if "/call/v2/" in connection.url.path:  # This route takes the inputs by name.
        keys = [component.label for component in endpoints[api_name]]
        required = [component.label for component in endpoints[api_name] if component.value is None]
        unknown = body.keys() - {*keys, "oauth_token"}
    else:
        keys = ["data"]
        required = keys
        unknown = body.keys() - PredictBody.model_fields.keys()
    if unknown:
        raise HTTPException(422, f"Unknown key {min(unknown)!r}; expected {', '.join(keys)}.")
    if missing := [key for key in required if key not in body]:
        raise HTTPException(422, f"The required key {missing[0]!r} is missing.")
