# `make test-monitoring` holds /metrics, the alerts and the scrape configuration against promtool.
PROMTOOL := build/tools/promtool

.PHONY: test-monitoring
test-monitoring:
	@$(PACKAGES) install $(TEST_PACKAGES)
	@$(MAKE) $(PARALLEL) $(VENV)/installed $(PROGRAMS) $(PROMTOOL)
	$(PYTEST) tests/monitoring

$(PROMTOOL):
	@tests/monitoring/provide.sh $@
