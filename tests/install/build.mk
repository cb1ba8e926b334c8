# `make test-install` builds a clone of the tree a second time, so it is not part of `make test`.
.PHONY: test-install
test-install:
	@$(PACKAGES) install $(TEST_PACKAGES) deb install
	@$(MAKE) $(VENV)/installed
	$(VENV)/bin/pytest tests/install
