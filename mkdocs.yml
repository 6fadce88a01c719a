site_name: PROMPT
use_directory_urls: false  # so that the site opens from disk too
strict: true
theme:
  name: mkdocs
  highlightjs: false  # it would be fetched from the network
  navigation_depth: 3
nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - Changelog: CHANGELOG.md
  - Guides:
      - Tables and answers: tables.md
      - Probabilities and thresholds: thresholds.md
      - Preferences and ties: preferences.md
      - Pretrained encoders: encoders.md
      - From an idea to a figure: idea-to-figure.md
      - Objectives: objectives.md
      - Solvers: solvers.md
      - Derivatives: derivatives.md
      - Algorithm selection: selection.md
      - Extending: extending.md
      - Scale: scale.md
  - Maths and results:
      - Maths: maths.md
      - Beside published results: published.md
      - Reproduction: reproduction.md
      - Performance: performance.md
  - Reference:
      - API: api.md
      - Every name: reference.md
      - File formats: formats.md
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
