"""`unmask serve` on a log of questions and passages."""

import json
from unittest.mock import Mock

import pytest

import unmask
from unmask.cli.main import main
from unmask.readers.answer_log import holds_questions
from unmask.workbench.subject import Subject

LINES = [
    {"Query": "Who pays?", "contexts": [{"page_content": "The buyer pays."}, "It is red."], "reply": "The buyer."},
    {"Query": "No passages"},
    {"messages": [{"role": "user", "content": "Hi"}]},
    {"Query": "When?", "contexts": "At noon.", "reply": ""},
]


@pytest.mark.parametrize(("key", "answer"), [([], ""), (["--key", "answer=reply"], "The buyer.")])
def test_a_log_opens_in_the_retrieval_editor(tmp_path, monkeypatch, capsys, key, answer):
    (tmp_path / "served_bot.py").write_text("def reply(messages):\n    return 'The buyer.'\n")
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, LINES)))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(unmask, "serve", serve := Mock())
    assert not main(["serve", "served_bot:reply", str(tmp_path / "log.jsonl"), *key])
    assert "Lines left out: 2. Line 2: It has no 'passages'" in capsys.readouterr().out
    subject = Subject(*serve.call_args.args, None, None, {})
    assert subject.model([]) == "The buyer."
    assert [subject.cases.content(case) for case in range(len(subject.cases))] == [
        {"question": "Who pays?", "passages": ["The buyer pays.", "It is red."], "answer": answer},
        {"question": "When?", "passages": ["At noon."], "answer": ""},
    ]


def test_a_table_in_json_lines_is_no_log(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"query": "shoes", "documents": 3}\n{"query": "hat", "documents": 1}')
    assert not holds_questions(path)
