version: "2"

run:
  build-tags: [e2e]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - intrange
    - nilnesserr
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        test-tools-stay-out-of-the-binary:
          files: ["!$test", "!**/e2e/**"]
          deny: [{pkg: github.com/twmb/franz-go}, {pkg: github.com/Shopify/toxiproxy}, {pkg: tailrace/e2e}]
        knows-no-kafka:
          files: ["**/internal/oplog/**", "**/internal/source/**", "**/internal/format/**", "!$test"]
          deny: [{pkg: github.com/segmentio/kafka-go}, {pkg: tailrace/checkpoint}, {pkg: tailrace/sink}, {pkg: tailrace/internal/broker}]
        knows-no-mongodb:
          files: ["**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "!$test"]
          deny: [{pkg: go.mongodb.org/mongo-driver/v2/mongo}]
        decides-without-io:
          files: ["**/connector/plan/**", "**/connector/progress/**", "!$test"]
          deny: [{pkg: context}, {pkg: sync}, {pkg: os}, {pkg: net}, {pkg: log}, {pkg: math/rand}]
