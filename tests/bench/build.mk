# `make bench` runs the benchmarks, and `make bench-k8s` those that need a cluster. BENCH names
# some of them, and BENCH_ARGS holds options. See docs/performance.md.
BENCH_TIMER := $(BUILD)/tests/bench/timer

# The stores must be on a disk, and /tmp is often in memory.
BENCH_RUN = env AMPOULE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests TMPDIR="$${TMPDIR:-/var/tmp}" \
                $(VENV)/bin/python -m bench $(BENCH_ARGS)

TEST_HELPERS += $(BENCH_TIMER)
PYTHON_TYPED += $(wildcard tests/bench/*.py)

$(BENCH_TIMER): $(call objects,$(sort $(wildcard tests/bench/timer/*.c)) launcher/nettle/gcm.c) \
                $(BUILD)/ampoule.a
	@mkdir -p $(@D)
	$(call link,-pie -lsqlite3 -lcurl -lcrypto -lmbedcrypto -lnettle -ljansson)

.PHONY: bench bench-k8s
bench:
	@$(PACKAGES) install $(TEST_PACKAGES) test-images
	@$(MAKE) $(PARALLEL) $(VENV)/installed $(PROGRAMS) $(BENCH_TIMER)
	@$(BENCH_RUN) $(BENCH)

bench-k8s:
	@$(PACKAGES) install $(TEST_PACKAGES) images $(if $(K8S_KUBECONFIG),,cluster test-images)
	@$(MAKE) $(PARALLEL) $(VENV)/installed $(PROGRAMS) $(BENCH_TIMER) image-archives
	@$(if $(K8S_KUBECONFIG),,tests/cluster/run.sh $(BUILD)) $(BENCH_RUN) \
	    $(or $(BENCH),runc gvisor runc-rate gvisor-rate $(if $(K8S_KUBECONFIG),,handover))
