site_name: pycal
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - Modelling:
      - tutorial.md
      - model.md
      - extending.md
      - costs.md
      - methods.md
      - studies.md
  - Data:
      - data.md
      - tutorial-logs.md
      - rules.md
      - report.md
      - logs.md
      - experts.md
      - simulators.md
      - machines.md
  - Results:
      - benchmarks.md
      - papers.md
  - Reference:
      - architecture.md
      - api.md
      - formats.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
