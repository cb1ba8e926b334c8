# Plain `make` builds the three programs into $(BUILD) and installs nothing.
# SANITIZE=1 builds them with ASan and UBSan, into a folder of their own.

VERSION := 0.1.0
BUILD ?= build$(if $(SANITIZE),/sanitize)
PROGRAMS := $(BUILD)/ampoule $(BUILD)/ampoule-sidecar $(BUILD)/ampoule-launcher

WARN := -Wall -Wextra -Werror -Wconversion -Wshadow -Wformat=2 -Wvla -Wswitch-enum \
        -Wmissing-prototypes -Wstrict-prototypes
HARDEN := -fPIE -fstack-protector-strong -fstack-clash-protection
LANGUAGE := -std=gnu17 -D_GNU_SOURCE -I. -DAMPOULE_VERSION='"$(VERSION)"'
LINK := -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections

# Clang has this flag from version 16.
HARDEN += $(shell $(CC) -ftrivial-auto-var-init=zero -E - </dev/null >/dev/null 2>&1 && \
                  echo -ftrivial-auto-var-init=zero)

ifdef SANITIZE
CFLAGS ?= -O1 -g
HARDEN += -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
STATIC := -pie # the sanitizers' runtime cannot be linked statically
else
CFLAGS ?= -O2 -g
HARDEN += -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3
STATIC := -static-pie
endif

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
link = $(CC) $(CFLAGS) $(HARDEN) $(LINK) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) $(1)

.PHONY: all clean
.DELETE_ON_ERROR:
all: $(PROGRAMS)

# What every program links, and what only the holders of credentials link.
SHARED := $(addprefix shared/,address.c base.c buffer.c clock.c file.c frame.c json.c log.c \
                              loop.c result.c wire.c)
CREDENTIAL := $(addprefix shared/credential/,attestation.c secret.c)

include control-plane/build.mk sidecar/build.mk launcher/build.mk tests/build.mk

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(CPPFLAGS) $(WARN) $(HARDEN) $(CFLAGS) -ffunction-sections -fdata-sections \
	    -MMD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
