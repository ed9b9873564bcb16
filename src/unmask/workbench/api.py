"""`serve`: start the workbench on a thread of its own."""

import atexit
import html
import secrets
import socket
import threading
import time
import webbrowser
from typing import Any, Self

from unmask.core.arguments import whole_number
from unmask.core.errors import InputError, require
from unmask.core.model import Label
from unmask.workbench.subject import Subject


def serve(
    model: Any,
    inputs: Any,
    labels: Any = None,
    *,
    background: Any = None,
    challenger: Any = None,
    train: tuple[Any, Any] | None = None,
    sensitive: Any = None,
    favourable: Label | None = None,
    host: str = "127.0.0.1",
    port: int = 0,
    open_browser: bool = False,
) -> "Workbench":
    """Serve a workbench for a model and its inputs, print its address, and return at once.

    Args:
        inputs: A table, texts, images or their paths. For a language model, records with a "question", its
            "passages" and optionally the "answer".
        background: As for `explain`. For a table, by default a random 100 of the inputs.
        challenger: Another model, to see beside the first.
        train: With `sensitive` and `favourable`, for the overview. They are as for `review`.
        host: Any other address than this machine's own lets others connect, if they have the token.
        port: By default any free one.
    """
    for module in ("starlette", "uvicorn"):
        require(module, "serve")
    with _listen(host, whole_number("port", port, 0, 65535)) as listener:
        options = {"train": train, "sensitive": sensitive, "favourable": favourable}
        workbench = Workbench(Subject(model, inputs, labels, background, challenger, options), host, listener.dup())
    print(f"The workbench is at {workbench.url}", flush=True)
    if open_browser:
        webbrowser.open(workbench.url)
    return workbench


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Workbench:
    """A running workbench. `close` stops it, as does the end of a `with` block or of the program."""

    def __init__(self, subject: Subject, host: str, listener: socket.socket) -> None:
        import uvicorn

        from unmask.workbench.app import make_app
        from unmask.workbench.backend import Backend
        from unmask.workbench.guard import Guard
        from unmask.workbench.jobs import Jobs

        if not host:
            raise InputError('Name the address to listen on, such as "127.0.0.1".')
        token, self._jobs = secrets.token_urlsafe(24), Jobs()
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        #: The address to open, token included.
        self.url = f"http://{name}:{listener.getsockname()[1]}/?token={token}"
        app = Guard(make_app(Backend(subject), self._jobs, token), token, host)
        settings: dict[str, Any] = {"lifespan": "off", "ws": "none", "loop": "asyncio", "timeout_graceful_shutdown": 2}
        self._server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, proxy_headers=False, **settings)
        )
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="unmask-serve", daemon=True)
        self._thread.start()
        atexit.register(self.close)
        while not self._server.started and self._thread.is_alive():
            time.sleep(0.005)

    def wait(self) -> None:
        """Block until Ctrl-C, then close."""
        try:
            while self._thread.is_alive():
                time.sleep(0.2)
        except KeyboardInterrupt:
            pass
        self.close()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._jobs.close()
        self._server.should_exit = True
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Workbench at {self.url}>"

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.url)}" target="_blank" rel="noreferrer">Open the workbench</a>'
