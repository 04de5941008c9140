site_name: napari-graphseg
site_description: Graph-based segmentation for napari, Python and the command line
theme:
  name: readthedocs
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md]
validation:
  anchors: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            show_root_heading: true
            show_source: false
nav:
  - Overview: index.md
  - tutorial.md
  - How-to guides:
      - widget.md
      - editing.md
      - tasks.md
      - models.md
      - measuring.md
      - tracking.md
      - saved-work.md
      - export.md
      - world-coordinates.md
      - choosing.md
      - priors.md
      - automatic.md
      - restoration.md
      - library.md
      - command-line.md
      - large-data.md
  - Reference:
      - api.md
      - options.md
      - files.md
      - instruments.md
      - seed-files.md
      - limits.md
      - adaptive.md
      - model-card.md
      - methods.md
      - sift.md
      - spectral.md
      - papers.md
  - Measurements:
      - measurements/index.md
      - measurements/accuracy.md
      - measurements/speed.md
      - measurements/instances.md
      - measurements/objects.md
      - measurements/tracking.md
      - measurements/classical.md
      - measurements/automatic.md
      - measurements/restoration.md
      - measurements/export.md
      - measurements/large-data.md
      - measurements/readers.md
  - Development:
      - architecture.md
      - development.md
