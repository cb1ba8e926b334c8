# `make test-k8s` runs tests/cluster on a throwaway cluster. With K8S_KUBECONFIG it uses that
# cluster instead; see docs/kubernetes.md. It never looks at the user's own KUBECONFIG.
K8S_PYTEST = $(VENV)/bin/pytest tests/cluster $(K8S_PYTEST_ARGS)

.PHONY: test-k8s
test-k8s:
	@$(PACKAGES) install $(TEST_PACKAGES) images $(if $(K8S_KUBECONFIG),,cluster)
	@$(MAKE) $(PARALLEL) $(VENV)/installed $(PROGRAMS) image-archives
ifdef K8S_KUBECONFIG
	AMPOULE_BUILD=$(abspath $(BUILD)) $(K8S_PYTEST)
else
	tests/cluster/run.sh $(BUILD) $(K8S_PYTEST)
endif
