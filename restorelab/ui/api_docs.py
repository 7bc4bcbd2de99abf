"""The content of Gradio's "Use via API" panel: each parameter's values, and runnable examples."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

import gradio as gr

from restorelab.ui.api_validation import ValidatingBlocks

EXAMPLE_FILE_NAMES = {"image": "photo.jpg", "degraded": "photo.jpg", "reference": "clean.jpg"}
FILE_DESCRIPTION = "An uploaded photo file. A URL is refused."
FILE_META = {"_type": "gradio.FileData"}

PYTHON_TEMPLATE = """\
from gradio_client import Client, handle_file

client = Client({source})
result = client.predict(
{arguments}
    api_name="{api_name}",
)
print(result)"""
BASH_TEMPLATE = """\
API={api_url}
upload() {{ curl -sSf "$API/upload" -F "files=@$1" |
  sed 's/^\\[/{{"path": /; s/]$/, "meta": {meta}}}/'; }}

read -r EVENT_ID < <(curl -sS "$API/call/v2{api_name}" -H 'Content-Type: application/json' -d '{{
{arguments}
}}' | awk -F'"' '{{print $4}}')
curl -sSN "$API/call{api_name}/$EVENT_ID"
"""
JAVASCRIPT_TEMPLATE = """\
// For Node.js, as an ES module. It needs no package.
import {{ readFile }} from "node:fs/promises";

const api = {api_url};
async function upload(name) {{
  const body = new FormData();
  body.append("files", new Blob([await readFile(name)]), name);
  const [path] = await (await fetch(`${{api}}/upload`, {{ method: "POST", body }})).json();
  return {{ path, meta: {meta} }};
}}

const body = JSON.stringify({{
{arguments}
}});
const headers = {{ "Content-Type": "application/json" }};
const response = await fetch(`${{api}}/call/v2{api_name}`, {{ method: "POST", headers, body }});
const {{ event_id }} = await response.json();
const events = await (await fetch(`${{api}}/call{api_name}/${{event_id}}`)).text();
console.dir(JSON.parse(events.split("\\ndata: ").at(-1)), {{ depth: null }});"""


class DocumentedBlocks(ValidatingBlocks):
    """Describes each API parameter with its component's `info`."""

    def get_api_info(self, all_endpoints: bool = False, page: str | None = None) -> Any:
        api_info: Any = super().get_api_info(all_endpoints, page)
        inputs = {f"/{function.api_name}": function.inputs for function in self.fns.values()}
        for api_name, endpoint in api_info["named_endpoints"].items():
            for parameter, component in zip(endpoint["parameters"], inputs[api_name], strict=True):
                _describe_parameter(parameter, component)
        return api_info


def _describe_parameter(parameter: dict[str, Any], component: Any) -> None:
    if isinstance(component, gr.File):
        file_name = EXAMPLE_FILE_NAMES[parameter["parameter_name"]]
        parameter["example_input"] = {"path": file_name, "meta": FILE_META}
        parameter["python_type"]["description"] = FILE_DESCRIPTION
    else:
        parameter["example_input"] = parameter["parameter_default"]
        parameter["python_type"]["description"] = component.info


def create_code_snippets(
    api_name: str, endpoint: Mapping[str, Any], root: str, space_id: str | None, api_prefix: str
) -> dict[str, str]:
    """Return an example for each language. Replaces Gradio's `generate_code_snippets`."""
    api_url = f"{root.rstrip('/')}{api_prefix.rstrip('/')}"
    python_lines = []
    bash_lines = []
    javascript_lines = []
    for name, value in _get_example_inputs(endpoint).items():
        python = repr(value)
        bash = json.dumps(value)
        javascript = json.dumps(value)
        if isinstance(value, dict):
            python = f"handle_file({value['path']!r})"
            bash = f"""'"$(upload "{value["path"]}")"'"""
            javascript = f'await upload("{value["path"]}")'
        python_lines.append(f"    {name}={python},".replace("'", '"'))
        bash_lines.append(f'  "{name}": {bash}')
        javascript_lines.append(f"  {name}: {javascript},")
    fields = {"api_name": api_name, "meta": json.dumps(FILE_META)}
    return {
        "python": PYTHON_TEMPLATE.format(
            source=json.dumps(space_id or root), arguments="\n".join(python_lines), **fields
        ),
        "bash": BASH_TEMPLATE.format(
            api_url=shlex.quote(api_url), arguments=",\n".join(bash_lines), **fields
        ),
        "javascript": JAVASCRIPT_TEMPLATE.format(
            api_url=json.dumps(api_url), arguments="\n".join(javascript_lines), **fields
        ),
    }


def _get_example_inputs(endpoint: Mapping[str, Any]) -> dict[str, Any]:
    return {item["parameter_name"]: item["example_input"] for item in endpoint["parameters"]}
