# make dist runs nfpm in a folder that has the binary, the completions and a copy of deploy/.
name: tailrace
arch: ${ARCH}
version: ${VERSION}
section: database
maintainer: The Tailrace project
description: Bridge from MongoDB change streams to Kafka
license: Apache-2.0
contents:
  - {src: tailrace, dst: /usr/bin/tailrace, file_info: {mode: 0755}}
  - {src: deploy/tailrace.service, dst: /usr/lib/systemd/system/tailrace.service}
  - {src: deploy/tailrace@.service, dst: /usr/lib/systemd/system/tailrace@.service}
  # It holds passwords. systemd reads it before it drops privileges.
  - {src: deploy/tailrace.env, dst: /etc/tailrace/tailrace.env, type: "config|noreplace", file_info: {mode: 0600}}
  - {src: completions/tailrace.bash, dst: /usr/share/bash-completion/completions/tailrace}
  - {src: completions/tailrace.fish, dst: /usr/share/fish/vendor_completions.d/tailrace.fish}
  - {src: completions/tailrace.zsh, dst: /usr/share/zsh/vendor-completions/_tailrace, packager: deb}
  - {src: completions/tailrace.zsh, dst: /usr/share/zsh/site-functions/_tailrace, packager: rpm}
  - {src: deploy/alerts.yaml, dst: /usr/share/tailrace/alerts.yaml}
  - {src: deploy/dashboard.json, dst: /usr/share/tailrace/dashboard.json}
  - {src: deploy/tailrace.schema.json, dst: /usr/share/tailrace/tailrace.schema.json}
  - {src: LICENSE, dst: /usr/share/doc/tailrace/copyright}
