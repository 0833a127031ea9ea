# CI's own checks, so that the two cannot differ.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, Biome, mypy and import-linter
        entry: make lint
        language: system
        files: \.(py|toml|md|js|css)$
        pass_filenames: false
