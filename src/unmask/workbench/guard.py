"""Let in only requests with the token, for this host, from this origin."""

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

#: Reports place their bars with inline styles. No inline script runs, and nothing loads from elsewhere.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """`host` is the address that the server listens on."""

    def __init__(self, app: ASGIApp, token: str, host: str) -> None:
        self._app, self._token = app, token.encode()
        self._open = not is_loopback(host)
        self._names = {"localhost", host.lower(), *([socket.gethostname().lower()] if self._open else [])}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(Headers(scope=scope), QueryParams(scope["query_string"]))
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, with_headers)

    def _refusal(self, headers: Headers, query: QueryParams) -> str | None:
        host = headers.get("host", "")
        if not self._is_ours(host):
            return "This workbench does not answer to that host name. Open the address that it printed."
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return "This workbench does not answer other sites."
        if not secrets.compare_digest(query.get("token", "").encode(), self._token):
            return "This address lacks the workbench's token. Open the whole address that it printed."
        return None

    def _is_ours(self, host: str) -> bool:
        """A name that someone else can point at this machine is not. The port may differ, as through a tunnel."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ipaddress.ip_address(name).is_loopback or self._open
        except ValueError:
            return False


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
