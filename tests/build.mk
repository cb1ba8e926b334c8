# `make test` installs what is missing, builds, and then runs each of TEST_TARGETS in turn.
#
# A suite with needs of its own adds to these from tests/NAME/build.mk or clients/NAME/build.mk.
TEST_TARGETS += test-unit test-e2e
TEST_HELPERS +=
TEST_PACKAGES += build demo test
PYTHON_REQUIREMENTS += scripts/python-tools.txt
PYTHON_TYPED += $(shell find examples -name '*.py' 2>/dev/null)

# Container images often set this, and then every Python compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

PYTEST = AMPOULE_BUILD=$(abspath $(BUILD)) $(VENV)/bin/pytest
PYTEST_ARGS ?= --numprocesses $(WORKERS) --dist worksteal -m '$(MARKS)'
MARKS = not bulk
WORKERS = 2
test-e2e: WORKERS = 4 # these tests spend half of their time waiting

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(sort $(wildcard tests/unit/test_*.c)))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))

# Where any user's process can reach it, and different for each build folder.
SANITIZER_BOARD := /tmp/ampoule-sanitizers-$(firstword $(shell echo '$(abspath $(BUILD))' | cksum))/board
WATCHED := $(if $(SANITIZE),scripts/watch-sanitizers.sh $(SANITIZER_BOARD))
%/tests/support/sanitizer.o %/tests/support/sanitizer.tidy %/tests/support/faulty.tidy: \
    LANGUAGE += -DSANITIZER_BOARD='"$(SANITIZER_BOARD)"'

UNTRACEABLE := $(if $(SANITIZE),$(call objects,tests/support/untraceable.c))
$(BUILD)/ampoule-launcher $(BUILD)/ampoule-gateway: $(UNTRACEABLE)

# It reports to a board of its own, since its faults are wanted.
TEST_HELPERS += $(if $(SANITIZE),$(BUILD)/tests/faulty)
$(BUILD)/tests/faulty: tests/support/faulty.c tests/support/sanitizer.c shared/util/base.c Makefile
	@mkdir -p $(@D)
	$(call link,-pie $(LANGUAGE) $(WARN) $(filter %.c,$^) \
	            -DSANITIZER_BOARD='"$(SANITIZER_BOARD:/board=-faulty/board)"')

# Never sanitized: they are loaded ahead of the sanitizers' runtime.
TEST_HELPERS += $(BUILD)/tests/mishaps.so $(BUILD)/tests/no_unshare.so
$(BUILD)/tests/%.so: tests/support/%.c Makefile
	@mkdir -p $(@D)
	$(call show,LINK,$@) $(CC) $(LANGUAGE) $(WARN) -O2 -fPIC -shared -o $@ $<

include $(wildcard tests/*/build.mk clients/*/build.mk)

.PHONY: test test-bulk test-programs $(TEST_TARGETS)
test:
	@$(PACKAGES) install $(TEST_PACKAGES)
	@$(MAKE) $(PARALLEL) test-programs
	@$(WATCHED) $(MAKE) -j1 --keep-going $(TEST_TARGETS)

# The tests that would take `make test` past five minutes.
test-bulk:
	@$(MAKE) test TEST_TARGETS='test-e2e test-python' MARKS=bulk

test-programs: $(VENV)/installed $(PROGRAMS) $(UNIT_TESTS) $(TEST_HELPERS)

test-unit: $(UNIT_TESTS)
	@status=0; for test in $^; do \
	    echo "$$test"; timeout 600 $$test || { echo "FAILED: $$test"; status=1; }; \
	done; exit $$status

test-e2e: $(VENV)/installed $(PROGRAMS) $(TEST_HELPERS)
	$(PYTEST) $(PYTEST_ARGS)

$(BUILD)/tests/unit/test_shared_loop $(BUILD)/tests/unit/test_sidecar_expiry: \
    $(call objects,shared/cell/loop.c)
$(BUILD)/tests/unit/test_sidecar_expiry: $(call objects,sidecar/credentials.c)
$(BUILD)/tests/unit/test_gateway_turns: $(call objects,gateway/turns.c)
$(BUILD)/tests/unit/test_launcher_curve: $(call objects,launcher/nettle/curve.c)
$(BUILD)/tests/unit/test_launcher_gcm: $(call objects,launcher/nettle/gcm.c)
$(BUILD)/tests/unit/test_launcher_curve $(BUILD)/tests/unit/test_launcher_gcm: \
    UNIT_LIBS += -lmbedcrypto $(NETTLE_LIBS)
$(BUILD)/tests/unit/test_launcher_stopwatch: $(call objects,launcher/stopwatch.c)
$(BUILD)/tests/unit/test_launcher_usage: \
    $(call objects,launcher/usage.c launcher/cgroup.c launcher/descendants.c launcher/proc/proc.c)
$(BUILD)/tests/unit/test_shared_filter: $(call objects,shared/cell/filter.c)
$(BUILD)/tests/unit/test_shared_filter: UNIT_LIBS += -lseccomp
$(UNIT_TESTS): $(BUILD)/%: $(call objects,%.c $(UNIT_SUPPORT)) $(BUILD)/ampoule.a
	@mkdir -p $(@D)
	$(call link,-pie $(UNIT_LIBS) -lcmocka $(AMPOULE_LIBS))

$(VENV)/installed: $(PYTHON_REQUIREMENTS)
	@echo "Installing Python tools into $(VENV), from $^"
	@scripts/venv.sh $(VENV) pip $(addprefix --requirements ,$^)
	@touch $@
