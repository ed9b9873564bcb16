"""Against a real server on loopback."""

import json
import logging
import threading
import traceback
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import unmask
from unmask.cli.main import main
from unmask.llm import consistency

pytest.importorskip("openai")
KEY, QUESTION = "sk-made-up-0123456789abcdef", "What is the capital of France?"


def said(text, **more):
    return 200, {"choices": [{"message": {"content": text, **more}, "text": text, "finish_reason": "stop"}]}, {}


@contextmanager
def serving(reply):
    """Yields the address and the requests so far. `reply` gives a status, a body and headers, or None to hang."""
    requests, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            requests.append(self)
            if (answer := reply(self)) is None:
                over.wait()
                return
            status, body, headers = answer
            content = json.dumps(body).encode()
            self.send_response(status)
            usual = {"content-type": "application/json", "content-length": len(content), "retry-after-ms": 1}
            for header in (usual | headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            over.set()
            server.shutdown()


def ask(address, **settings):
    return consistency("tiny", QUESTION, samples=2, server=address, **settings)


def test_each_sample_is_a_request_with_its_own_seed():
    with serving(lambda request: said("Paris. It is")) as (address, requests):
        assert ask(address, paraphrases=["Name it."]).verdict == "consistent"
        assert ask(address, chat=False).answers == ("Paris.", "Paris.")
    assert [request.path for request in requests] == ["/v1/chat/completions"] * 4 + ["/v1/completions"] * 2
    assert [request.body["messages"][0]["content"] for request in requests[:4]] == [QUESTION] * 2 + ["Name it."] * 2
    assert len({request.body["seed"] for request in requests[:4]}) == 4


WHOLE = {"top_p": 1, "top_k": -1, "min_p": 0, "repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}


@pytest.mark.parametrize("chat", [True, False])
def test_the_server_is_told_not_to_cut_the_distribution(chat):
    with serving(lambda _: said("Paris")) as (address, requests):
        assert not ask(address, chat=chat).refused_settings
    assert all(request.body.items() >= WHOLE.items() for request in requests)


@pytest.mark.parametrize(
    ("unknown", "error", "kept"),
    [("top_k", "Unknown: top_k", "min_p"), ("top_k", "Bad request", "top_p"), ("top_p", "top_p is fixed", "top_k")],
)
def test_a_setting_that_the_server_rejects_is_dropped_and_named(unknown, error, kept):
    def reply(request):
        return (400, {"error": {"message": error}}, {}) if unknown in request.body else said("Paris")

    with serving(reply) as (address, requests):
        result = ask(address)
    assert len(requests) == 3 and kept in requests[-1].body
    assert unknown in result.refused_settings and unknown in result.summary()


def cut_off(text, **more):
    return 200, {"choices": [{"message": {"content": text, **more}, "finish_reason": "length"}]}, {}


@pytest.mark.parametrize(
    ("replies", "answers"),
    [
        ([said("Lyon?</think>Paris"), cut_off("It is Lyon")], ("Paris", "")),
        ([said("Paris", reasoning_content="Lyon?"), cut_off("It is Lyon")], ("Paris", "")),
        ([cut_off("Paris, on", reasoning="Lyon?"), cut_off("Lyon?", reasoning="Lyon?")], ("Paris, on", "")),
        ([said("Paris"), cut_off("Paris, on")], ("Paris", "Paris, on")),
    ],
)
def test_unfinished_reasoning_is_no_answer(replies, answers):
    turns = iter(replies)
    with serving(lambda _: next(turns)) as (address, _):
        assert ask(address).answers == answers


def test_replies_that_may_all_be_unfinished_reasoning_are_not_graded():
    with serving(lambda _: cut_off("Okay, so")) as (address, _), pytest.raises(unmask.ModelError, match="Raise length"):
        ask(address)


def test_nothing_comes_from_the_environment(monkeypatch):
    with serving(lambda _: said("Paris")) as (address, requests), serving(lambda _: said("Lyon")) as (other, strays):
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: ambient\nUser-Agent: ambient")
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        ask(address)
        with pytest.raises(unmask.InputError, match="address"):
            ask("")
    assert (len(requests), strays) == (2, [])
    assert not any("ambient" in str(request.headers) or "authorization" in request.headers for request in requests)


def test_a_redirect_is_not_followed():
    with (
        serving(lambda _: said("Paris")) as (other, strays),
        serving(lambda _: (307, {}, {"location": other})) as (address, _),
        pytest.raises(unmask.ModelError, match="redirects"),
    ):
        ask(address, api_key=KEY)
    assert not strays


@pytest.mark.parametrize("status", [200, 401, 500])
@pytest.mark.parametrize("place", ["argument", "user", "query"])
def test_a_key_gets_to_the_server_and_nowhere_else(place, status, caplog):
    def echo(request):
        text = f"You sent {request.headers['authorization']} to {request.path}, or {KEY[:20]}"
        return (status, said(text)[1] if status == 200 else {"error": {"message": text}}, {"x-request-id": text})

    caplog.set_level(logging.DEBUG)
    secret = b64encode(f"me:{KEY}".encode()).decode() if place == "user" else KEY
    with serving(echo) as (address, requests):
        address = {"user": address.replace("//", f"//me:{KEY}@"), "query": f"{address}?k={KEY}"}.get(place, address)
        try:
            result = ask(address, api_key=KEY + "\n" if place == "argument" else None)
            shown = result.to_json() + result.to_html()
        except unmask.ModelError as error:
            shown = "".join(traceback.format_exception(error))
            assert error.__context__ is None
            assert f"error {status}" in shown
    assert secret in f"{requests[0].headers} {requests[0].path}"
    assert "[hidden]" in shown
    assert "HTTP Request" in caplog.text
    assert not any(hidden[:14] in shown + caplog.text for hidden in (KEY, secret))


@pytest.mark.parametrize(
    "settings",
    [
        {"server": f"127.0.0.1/v1?key={KEY}"},
        {"server": f"http://127.0.0.1:{KEY}/v1"},
        {"server": f"http://127.0.0.1:/{KEY}@127.0.0.1/v1"},
        {"model": f"http://me:{KEY}@127.0.0.1/v1"},
    ],
)
def test_a_bad_address_is_not_quoted(settings, monkeypatch):
    monkeypatch.delattr("unmask.llm.server.Server.connected")  # so that nothing can be sent
    with pytest.raises(unmask.InputError, match="address") as caught:
        consistency(**{"model": "tiny", "prompt": QUESTION} | settings)
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (None, "within 0.2 seconds"),
        ((400, {"error": {"message": "Too long"}}, {}), "Too long"),
        ((404, {}, {}), "ends in /v1"),
        ((200, {"choices": []}, {}), "OpenAI-compatible"),
    ],
)
def test_failures(reply, message):
    with serving(lambda _: reply) as (address, _), pytest.raises(unmask.ModelError, match=message):
        ask(address, timeout=0.2 if reply is None else 30)


def test_a_server_s_refusals_do_not_agree():
    with serving(lambda _: said(None, refusal="Against policy.")) as (address, _):
        assert [group.kind for group in ask(address).groups] == ["refusal"] * 2


def test_command_sends_the_key_that_it_is_told_to(monkeypatch, capfd):
    monkeypatch.setenv("MY_KEY", KEY)
    with serving(lambda _: said("Paris")) as (address, requests):
        command = ["llm", "consistency", "tiny", "--text", QUESTION, "--server", address, "--key-env"]
        assert (main([*command, "MY_KEY"]), main([*command, KEY])) == (0, 2)
    assert [request.headers["authorization"] for request in requests] == [f"Bearer {KEY}"] * 10
    assert KEY not in "".join(capfd.readouterr())
