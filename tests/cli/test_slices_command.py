import json

import numpy as np
import pandas as pd

from unmask.cli.main import main


def test_texts_are_sliced_by_a_column_of_their_file(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "sliced.py").write_text("def model(texts):\n    return [0.9 if 'good' in t else 0.1 for t in texts]\n")
    liked, site = np.arange(300) % 2, np.where(np.arange(300) % 9, "shop", "forum")
    texts = np.where(liked, "a good film", "a dull film")
    pd.DataFrame({"text": texts, "site": site, "y": liked ^ (site == "forum")}).to_csv("texts.csv", index=False)
    line = ["slices", "sliced.py:model", "texts.csv", "--label", "y", "--column", "text", "--json"]

    assert main([*line, "--metadata", "site", "--no-examples"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert [found["description"] for found in result["slices"]] == ["site is “forum”"] and not result["mistakes"]
    assert main([*line, "--metadata", "source"]) == 2 and "--metadata" in capfd.readouterr().err
