# `make test-mbedtls3` links the launcher with mbedTLS 3.6, and runs the tests that reach its TLS.
# Only these files see the library, so every other object is that of the ordinary build.
MBEDTLS3_SOURCES := launcher/nettle/curve.c launcher/nettle/gcm.c launcher/tls.c
MBEDTLS3 := $(BUILD)/mbedtls3
MBEDTLS3_PROGRAMS := $(addprefix $(MBEDTLS3)/,$(notdir $(PROGRAMS)))
MBEDTLS3_PREFIX ?= build/mbedtls3-library
MBEDTLS3_TESTS := $(wildcard tests/e2e/test_launcher_*.py) tests/e2e/test_sidecar_real_launcher.py \
                  tests/e2e/test_boundary_memory.py

.PHONY: test-mbedtls3
test-mbedtls3:
	@$(PACKAGES) install $(TEST_PACKAGES)
	@CC='$(CC)' tests/mbedtls3/provide.sh $(MBEDTLS3_PREFIX)
	@$(MAKE) $(PARALLEL) $(VENV)/installed $(MBEDTLS3_PROGRAMS)
	AMPOULE_BUILD=$(abspath $(MBEDTLS3)) $(VENV)/bin/pytest $(PYTEST_ARGS) $(MBEDTLS3_TESTS)

$(filter-out %-launcher,$(MBEDTLS3_PROGRAMS)): $(MBEDTLS3)/%: $(BUILD)/%
	@mkdir -p $(@D)
	$(call show,COPY,$@) cp -f $< $@

# It depends on its ordinary twin, and so on all that that one does.
$(MBEDTLS3)/%.o: launcher/%.c $(BUILD)/obj/launcher/%.o
	@mkdir -p $(@D)
	$(call show,CC,$@) $(CC) $(LANGUAGE) -isystem $(MBEDTLS3_PREFIX)/include $(CPPFLAGS) $(WARN) \
	    $(HARDEN) $(CFLAGS) -ffunction-sections -fdata-sections -c -o $@ $<

# The last line fails if the linker has taken a library with no TLS 1.3.
$(MBEDTLS3)/ampoule-launcher: $(call objects,$(filter-out $(MBEDTLS3_SOURCES),$(LAUNCHER))) \
                              $(call objects,$(SHARED) $(CELL)) $(UNTRACEABLE) \
                              $(MBEDTLS3_SOURCES:launcher/%.c=$(MBEDTLS3)/%.o)
	$(call link,$(STATIC) -L$(MBEDTLS3_PREFIX)/lib \
	            $(patsubst -lmbed%,-l:libmbed%.a,$(LAUNCHER_LIBS)))
	@nm $@ | grep -q mbedtls_ssl_tls13_handshake_server_step
