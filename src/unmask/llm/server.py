"""An OpenAI-compatible server. It is sent only what the user gave for it, and no key comes back out."""

import json
import logging
import ssl
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

import regex

from unmask.core.errors import InputError, ModelError, UnmaskError, require
from unmask.llm.replies import Reply, ToolCall, read_message

_FRAGMENT = 12  # so many characters of a key are hidden wherever they stand, as a server may cut it short
_ADVICE = {
    401: "Give its key with api_key (--key-env on the command line). OPENAI_API_KEY is not sent by itself.",
    403: "Check that the key may use this model.",
    404: "Check the model's name, and the address, which usually ends in /v1.",
    429: "Check your quota, or wait and run it again.",
}
_SECRET_NAME = regex.compile(r"(?i)key|token|secret|sig|pass|auth|code")
_TRIES = {408: 3, 409: 3, 429: 8, 500: 3}  # by status; 500 stands for any fault of the server or the connection
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 120.0  # seconds; doubled each time, the waits outlast a limit by the minute
_STANDARD = {"top_p": 1.0, "frequency_penalty": 0.0, "presence_penalty": 0.0}
_EXTENSIONS = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}
#: Settings that leave the model's distribution whole. Servers otherwise apply their own defaults, or the model's.
WHOLE_DISTRIBUTION = _STANDARD | _EXTENSIONS
_OPTIONAL = (*WHOLE_DISTRIBUTION, "seed", "temperature")
#: vLLM's settings to score the last message, an answer, and not to reply to it.
SCORING = {"prompt_logprobs": 0, "continue_final_message": True, "add_generation_prompt": False, "max_tokens": 1}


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
        self._base, self._timeout = self.origin + parts.path, float(timeout)
        #: The sampling settings that the server has refused, and that are no longer sent.
        self.refused: list[str] = []
        self._accepted: set[str] = set()
        self._length_name = "max_tokens"  # some servers ignore its successor without a word
        self._overloaded, self._turn = False, threading.Lock()
        self._query = dict(parse_qsl(parts.query, keep_blank_values=True))
        #: The address without credentials, for a cache's keys.
        self.identity = [self._base, {name: v for name, v in self._query.items() if not _SECRET_NAME.search(name)}]
        secrets = [key, basic, password or user, user if len(user) >= 8 else ""] + [
            value or name for name, value in self._query.items() if len(value or name) >= 8 or _SECRET_NAME.search(name)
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
            event_hooks={"request": [self._replace_headers], "response": [_take_error_status]},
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
                max_retries=0,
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

    def ask(self, body: dict[str, Any], charge: Callable[[float], None]) -> Reply:
        """The reply to a request's JSON. `charge` is called before each attempt, with the seconds that it must wait."""
        import openai

        try:
            return self._redacted(self._attempts(body, charge))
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
        except UnmaskError:
            raise
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError):
            problem = "did not answer as an OpenAI-compatible server does. Check the address; it usually ends in /v1."
        # Raised out here, so that the client's own error, which may quote a key, is not chained to it.
        raise ModelError(f"The server at {self.origin} {problem}")

    def _attempts(self, body: dict[str, Any], charge: Callable[[float], None]) -> Reply:
        """Send a request until it is answered. Once the server is overloaded, requests take turns."""
        import openai

        failures, wait, has_turn = 0, 0.0, False
        with ExitStack() as stack:
            while True:
                if self._overloaded and not has_turn:
                    has_turn = stack.enter_context(self._turn)
                charge(wait)
                sent = {name: value for name, value in body.items() if name not in self.refused}
                if "max_tokens" in sent:
                    sent[self._length_name] = sent.pop("max_tokens")
                try:
                    return self._score(sent) if "prompt_logprobs" in sent else self._send(sent)
                except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                    if error.code == "content_filter":  # Azure filters the prompt too
                        return Reply("", withheld=True)
                    if not self._adapt(sent, str(error.body)):
                        raise
                    wait = 0.0
                except (openai.APIConnectionError, openai.APIStatusError) as error:
                    status, failures = getattr(error, "status_code", 500), failures + 1
                    asked = _retry_after(error.response.headers) if isinstance(error, openai.APIStatusError) else None
                    wait = _FIRST_WAIT * 2 ** (failures - 1) if asked is None else asked
                    self._overloaded |= status in (429, 503) or isinstance(error, openai.APITimeoutError)
                    tries = _TRIES.get(min(status, 500), 1)
                    if failures >= tries or wait > _LONGEST_WAIT or error.code == "insufficient_quota":
                        raise

    def _send(self, body: dict[str, Any]) -> Reply:
        path = "/chat/completions" if "messages" in body else "/completions"
        choice = json.loads(self._client.post(path, body=body, cast_to=str))["choices"][0]
        self._accepted |= body.keys()
        message = choice["message"] if "messages" in body else {"content": choice["text"]}
        return read_message(message, choice.get("finish_reason"))

    def _score(self, body: dict[str, Any]) -> Reply:
        """The log-probabilities of the prompt's last tokens. A server that has none ignores the request or fails."""
        import openai

        try:
            places = json.loads(self._client.post("/chat/completions", body=body, cast_to=str)).get("prompt_logprobs")
        except (openai.BadRequestError, openai.UnprocessableEntityError, openai.InternalServerError):
            return Reply("")
        # Each place lists the prompt's own token first, and a token holds at least a byte.
        last = (places or ())[-len(body["messages"][-1]["content"].encode(errors="replace")) - 1 :]
        tokens = [next(iter(place.values())) for place in last if place]
        return Reply("", logprobs=tuple((token.get("decoded_token") or "", token["logprob"]) for token in tokens))

    def _adapt(self, sent: dict[str, Any], error: str) -> bool:
        """Change a rejected request, if that may help: drop the settings that the error names, else the rarer ones."""
        suspects = [name for name in _OPTIONAL if name in sent and name not in self._accepted]
        if "max_tokens" in sent and "max_completion_tokens" in error:
            self._length_name = "max_completion_tokens"
            return True
        named = [name for name in suspects if name in error]
        if len(named) == len(suspects):  # the error may quote the whole request
            named = []
        rarest_first = ([name for name in suspects if name in group] for group in (_EXTENSIONS, ("seed",), _STANDARD))
        dropped = named or next(filter(None, rarest_first), suspects)
        self.refused += dropped
        return bool(dropped)

    def _redacted(self, reply: Reply) -> Reply:
        calls = tuple(ToolCall(self.redact(call.name), self.redact(call.arguments)) for call in reply.tool_calls)
        return replace(reply, text=self.redact(reply.text), tool_calls=calls)

    def _error_text(self, body: Any) -> str:
        body = body.get("message", body) if isinstance(body, dict) else body
        return " ".join(self.redact(str(body)[:5000]).split())[:300]


def _take_error_status(response: Any) -> None:
    """A gateway that has already sent status 200 reports a failure in the body, or in its first choice."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        body = json.loads(response.read())
        if response.status_code == 200 and (error := body.get("error") or body["choices"][0]["error"]):
            code = str(error.get("code") if isinstance(error, dict) else "")
            response.status_code = int(code) if regex.fullmatch(r"[45]\d\d", code) else 500


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks to be left alone. It may give them, or milliseconds, or a date."""
    for read in (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ):
        with suppress(KeyError, ValueError):
            return max(0.0, read())
    return None
