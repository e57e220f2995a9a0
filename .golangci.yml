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
          files: ["**/internal/source/**", "**/internal/format/**", "!$test"]
          deny: [{pkg: github.com/segmentio/kafka-go}, {pkg: tailrace/checkpoint}, {pkg: tailrace/sink}, {pkg: tailrace/internal/broker}]
        knows-no-mongodb:
          files: ["**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "!$test"]
          deny: [{pkg: go.mongodb.org/mongo-driver/v2/mongo}]

        # Imports run one way, down this list. Each rule keeps a package from those below it.
        below-migrate:
          files: ["**/internal/config/**", "**/internal/admin/**", "**/internal/doctor/**", "**/internal/apply/**", "**/connector/**", "**/internal/group/**", "**/internal/reconcile/**", "**/internal/source/**", "**/internal/format/**", "**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/migrate}]
        below-config:
          files: ["**/internal/admin/**", "**/internal/doctor/**", "**/internal/apply/**", "**/connector/**", "**/internal/group/**", "**/internal/reconcile/**", "**/internal/source/**", "**/internal/format/**", "**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/config}]
        below-admin:
          files: ["**/internal/doctor/**", "**/internal/apply/**", "**/connector/**", "**/internal/group/**", "**/internal/reconcile/**", "**/internal/source/**", "**/internal/format/**", "**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/admin}]
        below-doctor:
          files: ["**/internal/apply/**", "**/connector/**", "**/internal/group/**", "**/internal/reconcile/**", "**/internal/source/**", "**/internal/format/**", "**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/doctor}]
        below-apply:
          files: ["**/connector/**", "**/internal/group/**", "**/internal/reconcile/**", "**/internal/source/**", "**/internal/format/**", "**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/apply}]
        below-connector:
          files: ["**/internal/group/**", "**/internal/reconcile/**", "**/internal/source/**", "**/internal/format/**", "**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/connector}]
        below-group:
          files: ["**/internal/reconcile/**", "**/internal/source/**", "**/internal/format/**", "**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/group}]
        below-reconcile:
          files: ["**/internal/source/**", "**/internal/format/**", "**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/reconcile}]
        below-source:
          files: ["**/internal/format/**", "**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/source}]
        below-format:
          files: ["**/checkpoint/**", "**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/format}]
        below-checkpoint:
          files: ["**/sink/**", "**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/checkpoint}]
        below-sink:
          files: ["**/internal/broker/**", "**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/sink}]
        below-broker:
          files: ["**/internal/extjson/**", "**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/broker}]
        below-extjson:
          files: ["**/internal/change/**", "**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/extjson}]
        below-change:
          files: ["**/internal/setting/**", "**/internal/budget/**", "!$test"]
          deny: [{pkg: tailrace/internal/change}]
