# `make test` replays each target's seeds. `make fuzz` searches for new inputs. See docs/fuzzing.md.
FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,%,$(sort $(wildcard tests/fuzz/fuzz_*.c)))
FUZZ ?= $(FUZZERS)
SECONDS ?= 60

# A libFuzzer build is a sanitized build by Clang, with coverage, in a folder of its own.
FUZZ_BUILD := build/fuzz
FUZZ_FLAGS := BUILD=$(FUZZ_BUILD) CC=clang SANITIZE=1 \
              CFLAGS='-O1 -gline-tables-only -fsanitize=fuzzer-no-link'

# What each target links besides the control plane's archive, and what it has stand-ins for.
FUZZ_WITH_audit := probe/shapes.c
FUZZ_WITH_probe := $(addprefix probe/,check.c mounts.c processes.c route_keys.c shapes.c)
FUZZ_LIBS_probe := $(AMPOULE_LIBS) -lmbedcrypto
FUZZ_WITH_wire := tests/fuzz/script.c
FUZZ_WITH_sanitize := tests/fuzz/leased.c shared/cell/loop.c \
                      $(addprefix sidecar/,answers.c authority.c credentials.c sanitize.c)
FUZZ_WITH_sidecar := tests/fuzz/leased.c tests/fuzz/script.c shared/cell/loop.c shared/cell/reply.c \
                     $(filter-out $(addprefix sidecar/,absent.c algorithms.c canary.c confine.c \
                                                       connection.c end.c main.c options.c resolve.c \
                                                       targets.c tls.c),$(SIDECAR))
FUZZ_WITH_launcher := $(filter-out launcher/main.c,$(LAUNCHER)) $(CELL)
FUZZ_LIBS_launcher := $(LAUNCHER_LIBS)
FUZZ_WITH_layer := $(addprefix unpacker/,entry.c expand.c folders.c layer.c remove.c)
FUZZ_WRAP_cli := client_attempt client_should_retry fsync write
FUZZ_WRAP_config := access file_read realpath
FUZZ_WRAP_kubernetes := api_send
FUZZ_WRAP_local := kernel_read
FUZZ_WRAP_probe := fopen

# The gateway's targets link the gateway, and nothing of the control plane.
GATEWAY_FUZZERS := dns exchange greeting orders rules
$(foreach name,$(GATEWAY_FUZZERS),$(eval FUZZ_WITH_$(name) := $(GATEWAY)) \
                                  $(eval FUZZ_LIBS_$(name) := $(GATEWAY_LIBS)))

fuzz_inputs = $(call objects,tests/fuzz/fuzz_$(1).c tests/fuzz/fuzz.c $(FUZZ_WITH_$(1))) \
              $(if $(filter $(1),$(GATEWAY_FUZZERS)),,$(BUILD)/ampoule.a)
fuzz_link = $(call link,-pie $(1) $(addprefix -Xlinker --wrap=,$(FUZZ_WRAP_$*)) \
                        $(or $(FUZZ_LIBS_$*),$(AMPOULE_LIBS)))

REPLAYERS := $(addprefix $(BUILD)/tests/replay_,$(FUZZERS))
LIBFUZZERS := $(addprefix $(BUILD)/tests/fuzz_,$(FUZZERS))
$(foreach name,$(FUZZERS),$(eval \
    $(BUILD)/tests/replay_$(name) $(BUILD)/tests/fuzz_$(name): $(call fuzz_inputs,$(name))))

$(REPLAYERS): $(BUILD)/tests/replay_%: $(call objects,tests/fuzz/replay.c)
	@mkdir -p $(@D)
	$(call fuzz_link)

$(LIBFUZZERS): $(BUILD)/tests/fuzz_%: $(call objects,tests/fuzz/mutate.c)
	@mkdir -p $(@D)
	$(call fuzz_link,-fsanitize=fuzzer)

TEST_TARGETS += test-seeds
TEST_HELPERS += $(REPLAYERS)
test-seeds: $(REPLAYERS)
	@status=0; for name in $(FUZZERS); do \
	    echo "$(BUILD)/tests/replay_$$name"; \
	    said=$$(timeout 600 $(BUILD)/tests/replay_$$name tests/fuzz/seeds/$$name/* 2>&1) || \
	        { echo "$$said"; echo "FAILED: the seeds of $$name"; status=1; }; \
	done; exit $$status

.PHONY: fuzz fuzzers
fuzz:
	@$(PACKAGES) install build fuzz
	@$(MAKE) $(PARALLEL) $(FUZZ_FLAGS) fuzzers
	@tests/fuzz/run.sh $(FUZZ_BUILD) $(SECONDS) $(FUZZ)

fuzzers: $(addprefix $(BUILD)/tests/fuzz_,$(FUZZ))
	@:
