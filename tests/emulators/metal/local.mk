# The Metal emulator (README.md), which is never installed.
EXTRA_DIST += \
	tests/emulators/metal/README.md \
	tests/emulators/metal/apple_headers.py \
	tests/emulators/metal/metal_stdlib \
	tests/emulators/metal/translate.py

.PHONY: check-metal
if BUILD_METAL_EMULATOR
EXTRA_LTLIBRARIES += tests/emulators/metal/emulator.la
CLEANFILES += tests/emulators/metal/emulator.la
tests_emulators_metal_emulator_la_CPPFLAGS = $(EMULATOR_ENGINE_CPPFLAGS) -DEMULATOR_NAME='"Metal"' \
	-DEMULATOR_LIBRARY='"metal_stdlib"' \
	-DEMULATOR_SOURCES='"$(abs_top_srcdir)/tests/emulators/metal"' \
	-DEMULATOR_CACHE='"$(abs_top_builddir)/tests/emulators/metal/cache"'
# Methods take arguments that they do not need, and the sanitizers cannot follow fibers.
tests_emulators_metal_emulator_la_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter -Wno-missing-prototypes -fno-sanitize=all
tests_emulators_metal_emulator_la_LDFLAGS = $(PLUGIN_LDFLAGS) -rpath $(plugindir)
tests_emulators_metal_emulator_la_LIBADD = $(XXHASH_LIBS) -lm
tests_emulators_metal_emulator_la_SOURCES = $(EMULATOR_ENGINE) \
	tests/emulators/metal/commands.c \
	tests/emulators/metal/device.c \
	tests/emulators/metal/foundation.c \
	tests/emulators/metal/kernel.h \
	tests/emulators/metal/library.c \
	tests/emulators/metal/metal.h \
	tests/emulators/metal/runtime.c tests/emulators/metal/runtime.h

check-metal: all
	$(MAKE) $(AM_MAKEFLAGS) plugins/miai-metal.la tests/emulators/metal/emulator.la
	$(AM_TESTS_ENVIRONMENT) $(srcdir)/tests/run-pytest --metal backends reproducible \
		$$($(PYTHON) -c 'import xdist' 2>/dev/null && echo --numprocesses auto --maxprocesses 8)
else
check-metal:
	@echo "The Metal emulator needs Linux on x86-64, and a build with the Metal backend." >&2; exit 1
endif

.PHONY: clean-metal
clean-local: clean-metal
clean-metal:
	rm -rf tests/emulators/metal/cache tests/emulators/metal/apple
