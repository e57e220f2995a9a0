.PHONY: demo-sync

demo-sync:
	@go run ./e2e/demo/sync
