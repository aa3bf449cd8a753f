version: "2"

run:
  build-tags: [integration]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, nolintlint, unconvert, usestdlibvars]
  exclusions:
    # Unchecked errors of Close, Flush, Remove and printing.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
