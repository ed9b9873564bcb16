"""Fill the site's page of docstrings with every public name."""

from typing import Any

import unmask


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri != "docstrings.md":
        return markdown
    for package in (unmask, unmask.llm, unmask.glassbox):
        for name in package.__all__:
            home = getattr(package, name).__module__
            heading = f"{package.__name__}.{name}"
            markdown += f"\n::: {home}.{name}\n    options:\n      heading: {heading}\n      toc_label: {heading}\n"
    return markdown
