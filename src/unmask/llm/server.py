"""An OpenAI-compatible server. It is sent only what the user gave for it, and no key comes back out."""

import logging
import ssl
from base64 import b64encode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

import regex

from unmask.core.errors import InputError, ModelError, require

_FRAGMENT = 12  # so many characters of a key are hidden wherever they stand, as a server may cut it short
_ADVICE = {
    401: "Give its key with api_key (--key-env on the command line). OPENAI_API_KEY is not sent by itself.",
    403: "Check that the key may use this model.",
    404: "Check the model's name, and the address, which usually ends in /v1.",
    429: "Wait, or ask for fewer samples.",
}
#: Settings that leave the model's distribution whole. Servers otherwise apply their own defaults, or the model's.
_STANDARD = {"top_p": 1.0, "frequency_penalty": 0.0, "presence_penalty": 0.0}
_EXTENSIONS = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}


@dataclass(frozen=True)
class Reply:
    text: str
    #: Whether it ran into the limit on tokens.
    cut: bool = False
    #: Whether a server refused or filtered it.
    withheld: bool = False
    #: Whether a server sent reasoning in a field of its own.
    reasoned: bool = False


def _secret_pattern(secrets: list[str]) -> regex.Pattern[str]:
    """Match each secret, percent-encoded or not: any fragment of a long one, and a short one as a whole word."""
    patterns = set()
    for form in {form for secret in secrets for form in (secret, quote(secret, safe=""), quote_plus(secret))}:
        if len(form) < 8:
            patterns.add(rf"(?<!\w){regex.escape(form)}(?!\w)")
        else:
            patterns |= {regex.escape(form[i : i + _FRAGMENT]) for i in range(max(1, len(form) - _FRAGMENT + 1))}
    return regex.compile("|".join(sorted(patterns, key=len, reverse=True)) or "(?!)")


class Server:
    def __init__(self, address: Any, key: Any, timeout: float) -> None:
        try:
            parts = urlsplit(address.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (ValueError, AttributeError, TypeError):
            valid = False
        # A "/" or "#" in a password would make the user's name the host.
        if not valid or "@" in parts.path or parts.fragment or regex.search(r"[\s\p{C}]", address.strip()):
            raise InputError(
                "The server's address is not valid. Write it as http://HOST:PORT/v1, with any sign in a password "
                "percent-encoded."
            )
        if key is not None and not (isinstance(key, str) and regex.fullmatch(r"[!-~]+", key := key.strip())):
            raise InputError("The key is empty, or holds a space or a character outside ASCII. Copy it again.")
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        if key and (user or password):
            raise InputError("The address has a user's name in it, and there is a key too. Drop one of them.")
        basic = b64encode(f"{user}:{password}".encode()).decode() if user or password else ""
        self._authorization = f"Bearer {key}" if key else f"Basic {basic}" if basic else None
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._base, self._timeout = self.origin + parts.path, timeout
        #: The sampling settings that the server has refused, and that are no longer sent.
        self.refused: list[str] = []
        self._query = dict(parse_qsl(parts.query, keep_blank_values=True))
        secrets = [key, basic, password or user, user if len(user) >= 8 else ""] + [
            value or name
            for name, value in self._query.items()
            if len(value or name) >= 8 or regex.search(r"(?i)key|token|secret|sig|pass|auth|code", name)
        ]
        self._secret = _secret_pattern([secret for secret in secrets if secret])

    def redact(self, text: str) -> str:
        kept, end = [], -1
        for match in self._secret.finditer(text, overlapped=True):
            if match.start() > end:
                kept += [text[max(end, 0) : match.start()], "[hidden]"]
            end = max(end, match.end())
        return "".join(kept) + text[max(end, 0) :]

    @contextmanager
    def connected(self) -> Iterator[None]:
        openai = require("openai", "openai")
        # Without trust_env, no proxy of the environment sees the requests.
        http = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=False,
            verify=ssl.create_default_context(),
            event_hooks={"request": [self._replace_headers]},
        )
        with ExitStack() as stack:
            stack.enter_context(http)
            for name in list(logging.root.manager.loggerDict):
                if name.startswith(("openai", "httpx", "httpcore")):  # they log addresses and the reply's headers
                    logging.getLogger(name).addFilter(self._redact_log)
                    stack.callback(logging.getLogger(name).removeFilter, self._redact_log)
            self._client = openai.OpenAI(
                base_url=self._base,
                api_key="unused",
                default_query=self._query,
                timeout=self._timeout,
                http_client=http,
            )
            yield

    def _replace_headers(self, request: Any) -> None:
        """Send only our headers: the client adds an organisation, a project and others from the environment."""
        length = request.headers["content-length"]
        request.headers.clear()
        request.headers.update({"host": request.url.netloc.decode(), "content-length": length, "user-agent": "unmask"})
        request.headers.update(dict.fromkeys(("accept", "content-type"), "application/json"))
        if self._authorization:
            request.headers["authorization"] = self._authorization

    def _redact_log(self, record: logging.LogRecord) -> bool:
        record.msg, record.args, record.exc_info = self.redact(record.getMessage()), (), None
        return True

    def ask(self, prompt: Any, **settings: Any) -> Reply:
        """Sample the answer to messages, or the completion of a string, from the whole distribution."""
        import openai

        try:
            choice = self._create(prompt, settings).choices[0]
            if isinstance(prompt, str):
                text, refusal, reasoning = choice.text, None, None
            else:
                text, refusal = choice.message.content, choice.message.refusal
                reasoning = getattr(choice.message, "reasoning_content", None) or getattr(
                    choice.message, "reasoning", None
                )
            if reasoning and text == reasoning:  # some servers repeat unfinished reasoning as the content
                text = ""
            withheld = bool(refusal) or choice.finish_reason == "content_filter"
            return Reply(
                self.redact(refusal or text or ""), choice.finish_reason == "length", withheld, bool(reasoning)
            )
        except openai.APITimeoutError:
            problem = f"gave no answer within {self._timeout:g} seconds. Raise timeout, or check the server."
        except openai.APIConnectionError as error:
            problem = (
                f"cannot be reached ({self._error_text(error.__cause__)}). Check the address, and that it is running."
            )
        except openai.APIStatusError as error:
            status = error.status_code
            problem = f"answered with error {status} ({self._error_text(error.body)}). "
            problem += _ADVICE.get(status, "Check the model's name and settings, and the server's log.")
            if status < 400:
                problem = f"redirects elsewhere (status {status}), which is not followed. Give the final address."
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError):
            problem = "did not answer as an OpenAI-compatible server does. Check the address; it usually ends in /v1."
        # Raised out here, so that the client's own error, which may quote a key, is not chained to it.
        raise ModelError(f"The server at {self.origin} {problem}")

    def _create(self, prompt: Any, settings: dict[str, Any]) -> Any:
        """Send a request. If it is rejected, drop the settings that the error names, else the extensions, else all."""
        import openai

        while True:
            sampling = {name: value for name, value in (_STANDARD | _EXTENSIONS).items() if name not in self.refused}
            try:
                if isinstance(prompt, str):
                    return self._client.completions.create(prompt=prompt, extra_body=sampling, **settings)
                return self._client.chat.completions.create(messages=prompt, extra_body=sampling, **settings)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if not sampling:
                    raise
                named = [name for name in sampling if name in str(error.body)]
                if len(named) == len(sampling):  # the error may quote the whole request
                    named = []
                self.refused += named or [name for name in sampling if name in _EXTENSIONS] or list(sampling)

    def _error_text(self, body: Any) -> str:
        body = body.get("message", body) if isinstance(body, dict) else body
        return " ".join(self.redact(str(body)[:5000]).split())[:300]
