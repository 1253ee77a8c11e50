site_name: bayes-crosscheck
site_description: Check a Bayesian model, its sampler and its evidence against exact mathematics
use_directory_urls: false  # so that site/index.html opens without a server
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [README.md, analytic, pymc_models, validation]

# Paths are from the repository's root: see docs/hooks.py.
nav:
  - Home: README.md
  - docs/tutorial.md
  - Jobs:
      - docs/validate.md
      - docs/diagnose.md
      - docs/residuals.md
      - docs/diff.md
      - docs/calibration.md
      - docs/evidence.md
      - docs/stan.md
      - docs/compare.md
      - docs/hypotheses.md
      - docs/priors.md
      - docs/fit.md
  - Background:
      - docs/models.md
      - docs/discrete.md
      - docs/data.md
      - docs/command-line.md
      - docs/results.md
      - docs/notebooks.md
      - docs/methods.md
      - docs/figures.md
  - Reference:
      - docs/reference/validation.md
      - docs/reference/analytic.md
      - docs/reference/pymc_models.md
      - docs/reference/commands.md
  - Project:
      - docs/architecture.md
      - CHANGELOG.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    primary: blue grey
extra_css: [docs/site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            extensions: [docs/hooks.py:JointParameters]
            line_length: 88
            members: false  # what the reference shows is pinned, so each page lists its members
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
