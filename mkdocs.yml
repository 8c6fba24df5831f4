site_name: pycal
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - tutorial.md
  - logs.md
  - experts.md
  - model.md
  - methods.md
  - data.md
  - extending.md
  - studies.md
  - simulators.md
  - machines.md
  - benchmarks.md
  - papers.md
  - api.md
  - architecture.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_source: false
