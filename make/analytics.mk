.PHONY: demo-analytics

demo-analytics:
	@go run ./e2e/demo/analytics
