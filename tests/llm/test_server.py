"""Against a real server on loopback."""

import itertools
import logging
import threading
import traceback
from base64 import b64encode

import pytest
from mock_server import said, serving

import unmask
from unmask.cli.main import main
from unmask.llm import consistency

pytest.importorskip("openai")
KEY, QUESTION = "sk-made-up-0123456789abcdef", "What is the capital of France?"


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


@pytest.fixture
def replies_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("unmask.llm.reply_cache.default_folder", lambda: tmp_path / "replies")
    return tmp_path / "replies"


def rejecting(*names):
    """A server that rejects one setting at a time, in OpenAI's words."""

    def reply(request):
        for name in filter(request.body.__contains__, names):
            instead = " Use 'max_completion_tokens' instead." if name == "max_tokens" else ""
            return 400, {"error": {"message": f"Unsupported parameter: '{name}'.{instead}", "param": name}}, {}
        return said("Paris")

    return reply


def test_a_reasoning_model_keeps_its_limit_under_the_new_name():
    with serving(rejecting("max_tokens", "temperature", "seed")) as (address, requests):
        result = ask(address, length=500, temperature=0.5)
    assert len(requests) == 5 and requests[-1].body["max_completion_tokens"] == 500
    assert result.refused_settings == ("temperature", "seed")


def test_a_limit_on_tokens_is_never_dropped():
    reply = rejecting("max_tokens", "max_completion_tokens")
    with serving(reply) as (address, requests), pytest.raises(unmask.ModelError, match="Unsupported"):
        ask(address, length=5)
    assert all(request.body.keys() & {"max_tokens", "max_completion_tokens"} for request in requests)


def test_settings_that_have_worked_are_not_blamed_for_a_later_error():
    turns = iter([said("Paris"), (400, {"error": {"message": "Too long"}}, {})])
    with serving(lambda _: next(turns)) as (address, _), pytest.raises(unmask.ModelError, match="Too long"):
        ask(address)


def test_content_may_be_a_list():
    content = [{"type": "thinking", "thinking": [{"type": "text", "text": "Lyon?"}]}, {"type": "text", "text": "Paris"}]
    with serving(lambda _: said(content)) as (address, _):
        assert ask(address).answers == ("Paris", "Paris")


def test_a_filtered_prompt_is_a_refusal():
    with serving(lambda _: (400, {"error": {"code": "content_filter"}}, {})) as (address, requests):
        assert [group.kind for group in ask(address).groups] == ["refusal"] * len(requests)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [({}, [0.5, 1, 2, 4, 8]), ({"retry-after": "7"}, [7] * 5), ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, [])],
)
def test_a_rate_limit_is_waited_out(headers, expected, monkeypatch):
    waits = []
    monkeypatch.setattr("unmask.llm.client.Client._charge", lambda _, wait: waits.append(wait))
    turns = iter([said("Paris"), *[(429, {}, {"retry-after-ms": None} | headers)] * 5, said("Paris")])
    with serving(lambda _: next(turns)) as (address, _):
        assert ask(address).answers == ("Paris", "Paris")
    assert list(filter(None, waits)) == expected


def test_a_stopped_run_resumes_for_free_and_then_leaves_nothing(replies_folder):
    broke = (429, {"error": {"code": "insufficient_quota", "message": "No credit"}}, {})
    turns = iter([said("Paris"), broke, said("Lyon"), said("Nice"), said("Nice")])
    with serving(lambda _: next(turns)) as (address, requests):
        with pytest.raises(unmask.ModelError, match="No credit"):
            ask(address, api_key=KEY)
        (file,) = replies_folder.iterdir()
        assert (file.stat().st_mode & 0o777, replies_folder.stat().st_mode & 0o777) == (0o600, 0o700)
        assert KEY not in file.read_text()
        assert ask(address, api_key="another-key").answers == ("Paris", "Lyon")
        assert len(requests) == 3 and not list(replies_folder.iterdir())
        assert ask(address).answers == ("Nice", "Nice")  # the model behind the name has changed


def test_a_named_cache_answers_the_same_request_alone(tmp_path):
    with serving(lambda _: said("Paris")) as (address, requests):
        same = {"model": "tiny", "prompt": QUESTION, "samples": 2, "server": address, "cache": tmp_path}
        changes = [{"model": "big"}, {"prompt": "Why?"}, {"seed": 1}, {"length": 9}, {"temperature": 2}]
        changes += [{"server": f"{address}?api-version=2"}, {"server": f"{address}/other"}]
        for number, change in enumerate([{}, *changes], 1):
            consistency(**same | change)
            assert len(requests) == 2 * number
        consistency(**same | {"server": f"{address}?api-key={KEY}"})
        assert len(requests) == 2 * number
        for file in tmp_path.iterdir():
            file.write_text('{"text": "Ly')
        assert consistency(**same).answers == ("Paris", "Paris")


def test_requests_overlap():
    together, turns = threading.Barrier(4, timeout=20), itertools.count()

    def reply(_):
        if next(turns):
            together.wait()
        return said("Paris")

    with serving(reply) as (address, requests):
        assert consistency("tiny", QUESTION, samples=9, server=address, concurrency=4).agreement == 1
    assert len(requests) == 9


def test_only_a_named_cache_must_be_writable(replies_folder):
    replies_folder.touch()
    with serving(lambda _: said("Paris")) as (address, requests):
        with pytest.raises(unmask.InputError, match="cannot be cached"):
            ask(address, cache=replies_folder)
        assert not requests and ask(address).answers == ("Paris", "Paris")


def test_requests_take_turns_after_a_rate_limit():
    turns, busy, pause = itertools.count(), threading.Lock(), threading.Event()

    def reply(_):
        if not (turn := next(turns)):
            return 429, {}, {}
        if not busy.acquire(blocking=False):
            return 401, {"error": {"message": f"Request {turn} overlaps another"}}, {}
        pause.wait(0.02)
        busy.release()
        return said("Paris")

    with serving(reply) as (address, requests):
        assert consistency("tiny", QUESTION, samples=6, server=address).agreement == 1
    assert len(requests) == 7
