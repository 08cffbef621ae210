version: "2"
run:
  build-tags: [slow]
linters:
  default: standard
  enable: [errorlint, gocritic, misspell, nilerr, noctx, nolintlint, revive, rowserrcheck, sqlclosecheck, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
