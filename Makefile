# Plain `make` builds the six programs into $(BUILD) and installs nothing.
# SANITIZE=1 builds them with ASan and UBSan, into a folder of their own.
# `make demo`, `test`, `lint` and `format` first install what they lack. See docs/contributing.md.

VERSION := 0.1.0
BUILD ?= build$(if $(SANITIZE),/sanitize)
PROGRAMS := $(BUILD)/ampoule $(BUILD)/ampoule-sidecar $(BUILD)/ampoule-launcher \
            $(BUILD)/ampoule-probe $(BUILD)/ampoule-unpacker $(BUILD)/ampoule-gateway

WARN := -Wall -Wextra -Werror -Wconversion -Wshadow -Wformat=2 -Wvla -Wswitch-enum \
        -Wmissing-prototypes -Wstrict-prototypes
HARDEN := -fPIE -fstack-protector-strong -fstack-clash-protection
LANGUAGE := -std=gnu17 -D_GNU_SOURCE -I. -DAMPOULE_VERSION='"$(VERSION)"'
LINK := -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections

# The flags, if the compiler and the C library take them without a warning.
if_taken = $(shell $(CC) -O2 -Werror $(1) -include features.h -E - </dev/null >/dev/null 2>&1 && \
                   echo $(1))

# GCC has this flag from version 12, and Clang from version 16.
HARDEN += $(call if_taken,-ftrivial-auto-var-init=zero)

ifdef SANITIZE
INSTRUMENTS := tests/support/sanitizer.c
CFLAGS ?= -O1 -g
HARDEN += -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
STATIC := -pie # the sanitizers' runtime cannot be linked statically
else
CFLAGS ?= -O2 -g
# Level 3 needs GCC 12.
HARDEN += $(or $(call if_taken,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3), \
               -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
STATIC := -static-pie
# Packed relocations spare each cell half a megabyte of them. Only a C library that
# knows their tag, as glibc does from 2.36, can apply them.
STATIC += $(shell echo DT_RELR | $(CC) -include elf.h -E -P - 2>/dev/null | \
                  grep -qx 36 && echo -Wl,-z,pack-relative-relocs)
endif

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1) $(INSTRUMENTS))
link = $(call show,LINK,$@) $(CC) $(CFLAGS) $(HARDEN) $(LINK) $(LDFLAGS) -o $@ \
           $(filter %.o,$^) $(filter %.a,$^) $(1)

# A target that installs packages builds in a second make, which then sees the new compiler.
MAKEFLAGS += --no-print-directory
PACKAGES = CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' scripts/packages.sh
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
VENV := build/venv

# Commands are shown by name, or in full with V=1.
show = $(if $(V),,@printf '  %-6s %s\n' '$(1)' '$(2)';)

.PHONY: all demo lines clean
.DELETE_ON_ERROR:
all: $(PROGRAMS)

# What every program links, what only the sidecar and the launcher link, and what only the holders
# of credentials link.
SHARED := $(addprefix shared/util/,address.c base.c buffer.c clock.c file.c json.c log.c result.c \
                                   self.c)
SHARED += $(addprefix shared/protocol/,frame.c version.c wire.c)
CELL := $(addprefix shared/cell/,filter.c flags.c loop.c reply.c)
CREDENTIAL := $(addprefix shared/credential/,attestation.c digest.c secret.c)

# What only the two ends of a tar stream link: the CLI and the launcher.
TAR := $(addprefix shared/protocol/tar/,destination.c reader.c source.c writer.c)

# What the control plane and the gateway link.
EGRESS := $(addprefix shared/egress/,control.c endpoint.c header.c rules.c stream.c traffic.c url.c)

include control-plane/build.mk cli/build.mk sidecar/build.mk launcher/build.mk probe/build.mk
include unpacker/build.mk gateway/build.mk
include $(wildcard images/build.mk packaging/build.mk)
include tests/build.mk scripts/lint.mk

$(BUILD)/obj/%.o: %.c Makefile | $(BUILD)/libraries.found
	@mkdir -p $(@D)
	$(call show,CC,$<) $(CC) $(LANGUAGE) $(CPPFLAGS) $(WARN) $(HARDEN) $(CFLAGS) \
	    -ffunction-sections -fdata-sections -MMD -MP -c -o $@ $<

$(BUILD)/libraries.found: scripts/packages/build.txt
	@$(PACKAGES) check build
	@mkdir -p $(@D) && touch $@

demo:
	@$(PACKAGES) install build demo
	@$(MAKE) $(PARALLEL) all
	@examples/demo/run.sh $(abspath $(BUILD)/ampoule)

# Code is every line that is neither blank nor only a comment. The credential boundary is the files
# of steps 1 to 4 in the reading order of docs/security.md.
lines:
	@printf '%-32s %7s %7s\n' '' code all
	@for top in cli control-plane sidecar launcher gateway probe unpacker shared; do \
	    scripts/lines.sh $$top/ $$top || exit; done
	@scripts/lines.sh total cli control-plane sidecar launcher gateway probe unpacker shared
	@scripts/lines.sh 'linked by the sidecar' $(SIDECAR) $(SHARED) $(CELL) $(CREDENTIAL)
	@scripts/lines.sh 'linked by the launcher' $(LAUNCHER) $(SHARED) $(CELL)
	@scripts/lines.sh 'linked by either' $(SIDECAR) $(LAUNCHER) $(SHARED) $(CELL) $(CREDENTIAL)
	@scripts/lines.sh 'the credential boundary' \
	    $$(grep '^| [1-4] |' docs/security.md | grep -oP '`\K\w+/[\w/.]+')

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj $(BUILD)/lint -name '*.d' 2>/dev/null)
