version: "2"
run:
  build-tags: [datasets, fleet]
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
