site_name: PROMPT
use_directory_urls: false  # so that the site opens from disk too
strict: true
theme:
  name: mkdocs
  highlightjs: false  # it would be fetched from the network
  navigation_depth: 3
nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Tables and answers: tables.md
  - Maths: maths.md
  - Objectives: objectives.md
  - Solvers: solvers.md
  - Scale: scale.md
  - Extending: extending.md
  - File formats: formats.md
  - API:
      - Overview: api.md
      - Reference: reference.md
  - Reproduction: reproduction.md
  - Performance: performance.md
  - Architecture: architecture.md
not_in_nav: paper_figs/*
validation:
  anchors: warn
hooks: [docs/site_hooks.py]
exclude_docs: "*.py*"
markdown_extensions:
  - pymdownx.arithmatex: {generic: true, tex_inline_wrap: ["", ""], tex_block_wrap: ["", ""]}
  - pymdownx.superfences
  - pymdownx.highlight: {noclasses: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_missing_types: false}
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            filters: ["!^_"]
