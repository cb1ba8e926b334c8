# These build the programs with another distribution's compiler and libraries, and run them there.
# Ubuntu 22.04 has the oldest that Ampoule supports. Debian 13 has the newest, where the calls that
# the sidecar and the launcher wrap could have changed.
.PHONY: test-ubuntu test-debian13
test-ubuntu test-debian13: test-%:
	@$(PACKAGES) install distributions
	@tests/distributions/root.sh $* build/$*-root
	@tests/distributions/inside.sh build/$*-root \
	    make $(or $(PARALLEL),$(filter -j%,$(MAKEFLAGS))) --silent V=1 CC=gcc CFLAGS=-O2 BUILD=build/$*
	@tests/distributions/inside.sh build/$*-root tests/distributions/try.sh build/$*/ampoule
