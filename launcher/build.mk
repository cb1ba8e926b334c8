# Everything that the launcher links is named here. None of it knows a token or an attestation.
LAUNCHER := $(addprefix launcher/,activation.c channel.c children.c command.c descendants.c \
                                  download.c fields.c folders.c input.c install.c listener.c \
                                  main.c no_sample_keys.c options.c output.c pack.c paths.c \
                                  privileges.c proc/proc.c requests.c resident.c socket.c spawn.c \
                                  stopwatch.c syscall_filter.c tls.c unpack.c upload.c usage.c \
                                  worker.c)
LAUNCHER += $(addprefix launcher/,accounts.c cgroup.c id_map.c nettle/curve.c nettle/gcm.c \
                                  syscall_list.c user.c)
LAUNCHER += shared/protocol/tar/no_iconv.c
LAUNCHER += $(addprefix launcher/watcher/,crowding.c disk.c members.c memory.c watcher.c) $(TAR)
LAUNCHER_LIBS := -lmbedtls -lmbedx509 -lmbedcrypto -lseccomp -lcap -ljansson

# mbedTLS's calls to these go to launcher/nettle/.
LAUNCHER_WRAPPED := ecp_gen_keypair ecp_mul_restartable ecp_muladd_restartable \
                    gcm_auth_decrypt gcm_crypt_and_tag gcm_free gcm_setkey gcm_starts
NETTLE_LIBS := $(addprefix -Xlinker --wrap=mbedtls_,$(LAUNCHER_WRAPPED)) -lhogweed -lnettle -lgmp
LAUNCHER_LIBS += $(NETTLE_LIBS)

# It is only ever a TLS server, so launcher/tls.c keeps the client's code out.
LAUNCHER_LIBS += -Xlinker --wrap=mbedtls_ssl_handshake_client_step

# Only its tar reader and writer are reached, so it needs none of its compression libraries.
LAUNCHER_LIBS += -Xlinker --wrap=iconv_open -larchive

$(BUILD)/ampoule-launcher: $(call objects,$(LAUNCHER) $(SHARED) $(CELL))
	$(call link,$(STATIC) $(LAUNCHER_LIBS))
