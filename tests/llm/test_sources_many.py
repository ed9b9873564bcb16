"""`llm.sources_many`, its reader and its command, on logs whose faults are planted."""

import json

import numpy as np
import pandas as pd
import pytest

import unmask
from unmask.cli.main import main
from unmask.llm import sources_many
from unmask.llm.trust.sources_many.gate import breaches, read_limits
from unmask.numerics.intervals import clustered_interval
from unmask.readers.answer_log import read_log

FACT, SPARE = "The warranty lasts three years.", "Our café opens on Mondays."
ANSWERS = [FACT, f"{FACT} Shipping is free.", "The warranty lasts ten years.", "I do not know."]
LOG = [{"question": "How long?", "passages": [SPARE, FACT], "answer": answer} for answer in ANSWERS]


def judge(text, claim):
    return "contradiction" if FACT in text and "ten" in claim else FACT in text and FACT in claim


def write(path, lines):
    path.write_bytes(b"\n".join(line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines))
    return path


def test_rates_worst_answers_and_unused_passages(tmp_path):
    result = sources_many(None, pd.DataFrame(LOG), judge)
    assert [result.rates[name].value for name in ("unsupported", "contradicted", "no source")] == [0.5, 0.25, 0.25]
    assert [answer.line for answer in result.worst] == [3, 2] and result.unused == ((SPARE, 4),)
    assert unmask.load(result.save(tmp_path / "log.json")).to_html() == result.to_html()
    assert result.to_frame("answers")["unsupported"].tolist() == [0, 1, 1, 0] and len(result.to_frame()) == 5
    assert sources_many(None, [LOG[0] | {"passages": []}], judge).rates["no source"].value == 1


@pytest.mark.parametrize("model", [None, lambda messages: FACT if FACT in str(messages) else "No."])
def test_blank_passages_keep_their_positions_and_are_not_unused(model):
    result = sources_many(model, [LOG[0] | {"passages": ["", SPARE, None, FACT]}], judge)
    assert result.answers[0].claims[0].supporting == (3,) and result.unused == ((SPARE, 1),)


def test_a_passage_that_caused_a_claim_is_used(caplog):
    log = [LOG[0] | {"answer": "Come early."}] * 2
    result = sources_many(lambda messages: "Come early." if SPARE in str(messages) else "No.", log, judge)
    assert result.unused == ((FACT, 2),) and len(caplog.records) == 1 and result.model == "function"


def test_a_transcript_is_a_line_too():
    turns = [("user", "How long?"), ("tool", FACT), ("tool", SPARE), ("assistant", FACT)]
    result = sources_many(None, [{"messages": [{"role": role, "content": text} for role, text in turns]}], judge)
    assert result.rates["supported"].value == 1 and result.unused == ((SPARE, 1),)


def test_a_bad_line_stops_no_other(tmp_path):
    bad = [b'{"question": "Ho', b"[1]", b'{"answer": "caf\xe9"}', b"\0\0", LOG[0] | {"answer": None}]
    failing = LOG[0] | {"answer": "The warranty explodes."}
    file = write(tmp_path / "log.jsonl", [*bad, failing, b"", *LOG])
    result = sources_many(None, file, lambda text, claim: 1 / 0 if "explodes" in claim else judge(text, claim))
    assert [line for line, _ in result.skipped] == [1, 2, 3, 4, 5, 6]
    assert [answer.line for answer in result.answers] == [8, 9, 10, 11] and "6 lines could not" in result.summary()


def test_other_keys_are_read_and_never_guessed_between(tmp_path):
    other = {"User Input": "How long?", "retrieved_contexts": [{"page_content": SPARE}, FACT, " "], "response": FACT}
    file = write(tmp_path / "log.jsonl", [other, other | {"answer": "Gold."}])
    first, second = read_log(file)
    assert (first.question, first.passages, first.answer) == ("How long?", (SPARE, FACT, ""), FACT)
    assert "--key answer=" in second.problem and read_log(file, keys={"answer": "response"})[1].answer == FACT


def test_a_stopped_run_resumes(tmp_path):
    asked, stop = [], ["ten"]

    def stopping(text, claim):
        if stop and stop[0] in claim:
            raise KeyboardInterrupt
        asked.append(claim)
        return judge(text, claim)

    with pytest.raises(KeyboardInterrupt):
        sources_many(None, LOG, stopping, cache=tmp_path, cache_key="1")
    asked.clear(), stop.clear()
    result = sources_many(None, LOG[::-1], stopping, cache=tmp_path, cache_key="1")
    assert not any(FACT in claim for claim in asked) and result.rates == sources_many(None, LOG, judge).rates
    sources_many(None, LOG, stopping, cache=tmp_path, cache_key="2")
    assert any(FACT in claim for claim in asked)


@pytest.mark.parametrize(
    ("limits", "lines", "status"),
    [
        ([], [*LOG, b"{"], 0),
        (["contradicted"], LOG, 1),
        (["contradicted"], LOG[:2], 0),
        (["contradicted=25%", "unsupported=0.5"], LOG, 0),
        (["no-source=0.2"], LOG, 1),
        (["contradicted"], [*LOG[:2], b"{"], 1),
        (["contradicted", "skipped=0.5"], [*LOG[:2], b"{"], 0),
        (["unsupported=5"], LOG, 2),
        (["injected"], LOG, 2),
    ],
)
def test_the_command_gates_a_job(limits, lines, status, tmp_path):
    arguments = ["llm", "sources", str(write(tmp_path / "log.jsonl", lines)), "--judge", f"{__name__}:judge"]
    assert main([*arguments, "-o", str(tmp_path / "a.html"), *(f"--fail-on={limit}" for limit in limits)]) == status
    assert (tmp_path / "a.html").exists() == (status < 2)


def test_intervals_cover_the_rate_when_an_answers_claims_are_alike():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        claims = rng.integers(1, 9, 60)
        interval = clustered_interval(rng.binomial(claims, rng.beta(0.2, 0.8, 60)), claims)
        covered += interval.low <= 0.2 <= interval.high
    assert covered >= 0.92 * 400


@pytest.mark.parametrize(
    "answer",
    ["{1} <think>So?</think> {0}", "<think>So?</think>{0}<think>Or?</think>{1}", "{0} {1} <think>So?</think>"],
)
def test_all_text_outside_the_reasoning_is_judged(answer):
    log = [LOG[0] | {"answer": answer.format(FACT, ANSWERS[2])}]
    (found,) = sources_many(None, log, judge).answers
    assert {claim.text: claim.status for claim in found.claims} == {FACT: "supported", ANSWERS[2]: "contradicted"}


def test_every_passage_that_states_a_claim_is_used():
    passages = [SPARE, *(f"{FACT} See page {page}." for page in range(5))]
    assert sources_many(None, [LOG[0] | {"passages": passages}], judge).unused == ((SPARE, 1),)


def test_a_log_of_refusals_passes_no_limit_on_claims():
    result = sources_many(None, LOG[-1:], judge)
    assert breaches(result, {"unsupported": 0.5}) and not breaches(result, {"skipped": 0})


def test_the_stricter_of_two_limits_holds():
    assert read_limits(["unsupported=10%", "unsupported=90%"])["unsupported"] == 0.1


def test_a_passage_is_not_unused_while_a_cause_is_open():
    assert sources_many(lambda _: FACT, LOG[:1], judge).unused == ((SPARE, 1),)
    assert sources_many(lambda _: "No.", LOG[:1], judge).unused == ()


def test_earlier_replies_that_are_not_judged_get_a_note():
    turns = zip(["user", "assistant"] * 2, ["Price?", "It is free.", "How long?", FACT], strict=True)
    messages = [{"role": role, "content": text} for role, text in turns]
    notes = [sources_many(None, [{"messages": messages[start:]}], judge).notes for start in (0, 2)]
    assert "only the last reply was judged" in notes[0][0] and not notes[1]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ("Fact-check this: {}", "no source"),
        ("Tell me whether this holds. {}", "no source"),
        ("{} Is that right?", "no source"),
        ("{} How long is it?", "supported"),
    ],
)
def test_what_the_user_asks_to_have_checked_is_no_evidence(request_, status):
    turns = zip(("system", "user", "assistant"), (SPARE, request_.format(FACT), FACT), strict=True)
    log = [{"messages": [{"role": role, "content": text} for role, text in turns]}]
    assert sources_many(None, log, judge).answers[0].claims[0].status == status


@pytest.mark.parametrize(("retrieved", "status"), [(SPARE, "unclear"), (FACT, "supported")])
def test_the_user_alone_settles_no_claim_beside_retrieved_text(retrieved, status):
    turns = zip(("system", "user", "assistant"), (retrieved, f"{FACT} What now?", FACT), strict=True)
    log = [{"messages": [{"role": role, "content": text} for role, text in turns], "passages": [retrieved]}]
    result = sources_many(None, log, judge)
    assert result.answers[0].claims[0].status == status
    assert ("Only the user says this" in result.to_html()) == (status == "unclear")
