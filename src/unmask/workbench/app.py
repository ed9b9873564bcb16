"""The workbench's routes: its files, pictures, and one call for each of the backend's actions."""

import json
from importlib.resources import files

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from unmask.core.errors import UnmaskError
from unmask.workbench.backend import Backend
from unmask.workbench.jobs import Jobs

MOST_BYTES = 20 * 2**20  # of an upload
_SCRIPTS = ("editors.js", "requests.js", "browse.js", "case.js", "overview.js", "app.js")
_TYPES = dict.fromkeys(_SCRIPTS, "text/javascript") | {"app.css": "text/css"}


def make_app(backend: Backend, jobs: Jobs, token: str) -> Starlette:
    def read(name: str) -> str:
        return files("unmask.workbench").joinpath("assets", name).read_text(encoding="utf-8")

    def index(_: Request) -> Response:
        return HTMLResponse(read("index.html").replace("{token}", token))

    def asset(request: Request) -> Response:
        name = request.path_params["name"]
        return Response(read(name), media_type=_TYPES[name]) if name in _TYPES else PlainTextResponse("Not found", 404)

    def thumbnail(request: Request) -> Response:
        try:
            return Response(backend.thumbnail(request.path_params["case"]), media_type="image/png")
        except UnmaskError as error:
            return PlainTextResponse(str(error), 404)

    async def act(request: Request) -> Response:
        if (action := backend.actions.get(request.path_params["action"])) is None:
            return PlainTextResponse("Not found", 404)
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MOST_BYTES * 3 // 2:  # base64 is a third longer
                    return PlainTextResponse(f"That is over {MOST_BYTES >> 20} MB, the limit for an upload.", 413)
            message = json.loads(body)
        except (ValueError, RecursionError, ClientDisconnect):
            return PlainTextResponse("The request is not JSON.", 400)
        return StreamingResponse(jobs.stream(lambda send: action(message, send)), media_type="application/x-ndjson")

    return Starlette(
        routes=[
            Route("/", index),
            Route("/assets/{name}", asset),
            Route("/thumbnails/{case:int}", thumbnail),
            Route("/api/{action}", act, methods=["POST"]),
        ]
    )
