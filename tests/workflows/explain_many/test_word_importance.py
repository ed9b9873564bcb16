import pytest

import unmask


def test_letter_case_counts_in_code_and_not_in_prose():
    pytest.importorskip("tree_sitter")
    source = "p = NULL + null"

    def model(texts):
        return [2.0 * ("NULL" in text) + ("null" in text) for text in texts]

    code = unmask.explain_many(model, [unmask.Code(source, "c")] * 2, parts="token", check=False)
    assert code.importance()[:2].to_dict() == pytest.approx({"NULL": 2, "null": 1})
    assert "letter case" not in code.to_html()
    prose = unmask.explain_many(model, [source] * 2, check=False)
    assert prose.importance()[:1].to_dict() == pytest.approx({"null": 3}) and "letter case" in prose.to_html()
