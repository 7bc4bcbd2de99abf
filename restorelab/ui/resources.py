"""HTTP resources served beside Gradio's files. Each exists while something references it."""

import secrets
import shutil
import weakref
from abc import ABC, abstractmethod
from pathlib import Path

from gradio.utils import get_upload_folder
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from restorelab.ui.sessions import SessionStore

# Proxies in front of Gradio forward this prefix. URLs are relative, like Gradio's own.
URL_PREFIX = "gradio_api/lab"
STATIC_DIRECTORY = Path(__file__).with_name("browser")
OPENSEADRAGON_PATH = STATIC_DIRECTORY / "openseadragon/openseadragon.min.js"
OPENSEADRAGON_URL = f"{URL_PREFIX}/{OPENSEADRAGON_PATH.name}"

_resources: weakref.WeakValueDictionary[str, "Resource"] = weakref.WeakValueDictionary()


class TempDirectory:
    """A directory inside the upload directory, deleted when this object is garbage-collected."""

    def __init__(self) -> None:
        self.path = Path(get_upload_folder(), secrets.token_hex(16))
        self.path.mkdir(0o700, parents=True)
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class Resource(ABC):
    """Served under `url`, which cannot be guessed."""

    def __init__(self) -> None:
        token = secrets.token_hex(16)
        self.url = f"{URL_PREFIX}/{token}"
        _resources[token] = self

    @abstractmethod
    def get_response(self, name: str) -> Response:
        """Return the response to `GET {url}/{name}`."""


def create_routes(sessions: SessionStore) -> list[Route]:
    async def handle_heartbeat(request: Request) -> Response:
        exists = sessions.record_heartbeat(request.headers.get("session-token", ""))
        return Response(status_code=204 if exists else 410)

    def serve_resource(request: Request) -> Response:
        if resource := _resources.get(request.path_params["token"]):
            return resource.get_response(request.path_params["name"])
        raise HTTPException(404, "This resource has expired.")

    return [
        Route(f"/{URL_PREFIX}/heartbeat", handle_heartbeat, methods=["POST"]),
        Route(f"/{OPENSEADRAGON_URL}", lambda _: FileResponse(OPENSEADRAGON_PATH)),
        Route(f"/{URL_PREFIX}/{{token}}/{{name}}", serve_resource),
    ]
