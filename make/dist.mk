# make dist builds, into DIST, an archive for each platform, a .deb and an .rpm
# for each of Linux's, and their checksums.

DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

NFPM_VERSION := 2.49.1
NFPM := $(CACHE)/nfpm-$(NFPM_VERSION)/nfpm

# A package's version starts with a digit, and a commit after a tag sorts above that tag.
PACKAGE_VERSION = $(shell echo '$(VERSION)' | sed -E 's/^v//; s/-dirty$$//; s/-([0-9]+)-g/+\1.g/; /^[0-9]+\.[0-9]+/!s/^/0.0.0+/')
STATIC_BUILD = CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)"
STAGE = $(DIST)/stage

.PHONY: dist

dist:
	@test -x "$(NFPM)" || GOBIN="$$(dirname "$(NFPM)")" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v$(NFPM_VERSION)
	rm -rf "$(STAGE)" "$(DIST)"/tailrace[-_]*
	mkdir -p "$(STAGE)/completions"
	cp -R LICENSE deploy "$(STAGE)"
	$(STATIC_BUILD) -o "$(STAGE)/tailrace" ./cmd/tailrace
	cd "$(STAGE)" && for shell in bash zsh fish; do ./tailrace completion $$shell > completions/tailrace.$$shell || exit; done
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; \
		echo "building for $$platform"; \
		GOOS=$$os GOARCH=$$arch $(STATIC_BUILD) -o "$(STAGE)/tailrace" ./cmd/tailrace; \
		tar -czf "$(DIST)/tailrace_$(PACKAGE_VERSION)_$${os}_$$arch.tar.gz" -C "$(STAGE)" tailrace LICENSE completions deploy; \
		test $$os = linux || continue; \
		for packager in deb rpm; do \
			(cd "$(STAGE)" && ARCH=$$arch VERSION=$(PACKAGE_VERSION) "$(NFPM)" package --config deploy/nfpm.yaml --packager $$packager --target ..); \
		done; \
	done
	rm -rf "$(STAGE)"
	cd "$(DIST)" && $(if $(filter Darwin,$(shell uname)),shasum -a 256,sha256sum) tailrace[-_]* > checksums.txt
