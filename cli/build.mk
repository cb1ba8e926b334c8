CLI := $(filter-out cli/main.c,$(sort $(shell find cli -name '*.c'))) $(TAR)
AMPOULE_LIBS := $(CONTROL_PLANE_LIBS) -larchive

# An archive, so that the tests and the simulation link only the parts that they use.
$(BUILD)/ampoule.a: $(call objects,$(CLI) $(CONTROL_PLANE))
	@rm -f $@
	$(call show,AR,$@) $(AR) qcs $@ $^

# The loader looks each symbol up in one library after another, and most are the C library's.
$(BUILD)/ampoule: $(call objects,cli/main.c) $(BUILD)/ampoule.a
	$(call link,-pie -lc $(AMPOULE_LIBS))
