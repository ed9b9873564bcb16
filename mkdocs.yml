site_name: unmask
use_directory_urls: false  # so that the site opens from disk
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]

theme:
  name: readthedocs
  highlightjs: false  # it loads from another host
  navigation_depth: 3

extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_section_style: list
            heading_level: 2
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

nav:
  - Start here: index.md
  - Explain one answer:
      - explain.md
      - models.md
      - inputs.md
      - images.md
      - graphs.md
      - code.md
      - check.md
      - counterfactuals.md
      - influence.md
  - Ship reasons:
      - reasons.md
      - production.md
      - many.md
      - batch.md
      - trees.md
  - Review a model:
      - review.md
      - workbench.md
      - slices.md
      - importance.md
      - effects.md
      - drift.md
      - audit.md
      - stress.md
  - Debug retrieval or an agent:
      - llm-retrieval.md
      - llm-agents.md
      - llm-servers.md
      - llm-logs.md
      - llm-sources.md
  - Look inside a language model:
      - llm-inside.md
      - llm-trust.md
      - scaling-laws.md
  - Teach:
      - glassbox.md
      - ngrams.md
      - pitfalls.md
      - case-study.md
  - Reference:
      - api.md
      - docstrings.md
      - command-line.md
      - methods.md
      - compare.md
      - results.md
      - limits.md
      - migrating.md
      - figures.md
