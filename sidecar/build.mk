SIDECAR := $(addprefix sidecar/,absent.c activation.c algorithms.c answers.c authority.c canary.c \
                                channel.c commands.c confine.c connection.c credentials.c end.c \
                                link.c main.c options.c output.c relay.c requests.c resolve.c \
                                sanitize.c spool.c stall.c targets.c tls.c)

# The libraries' calls to these go to sidecar/absent.c.
SIDECAR_ABSENT := dlopen getaddrinfo gethostbyname getservbyname getservbyname_r \
                  getservbyport_r
SIDECAR_LIBS := $(addprefix -Xlinker --wrap=,$(SIDECAR_ABSENT)) \
                -lssl -lcrypto -ljansson -lseccomp -lcares
SIDECAR_LIBS += -Xlinker --wrap=fstat # goes to sidecar/targets.c
SIDECAR_LIBS += -Xlinker --wrap=ossl_default_provider_init # goes to sidecar/algorithms.c

# What a static OpenSSL needs in turn: on Debian 13, zlib and zstd.
SIDECAR_LIBS += $(shell pkg-config --static --libs libcrypto 2>/dev/null)

$(BUILD)/ampoule-sidecar: $(call objects,$(SIDECAR) $(SHARED) $(CELL) $(CREDENTIAL))
	$(call link,$(STATIC) $(SIDECAR_LIBS))
