# The stand-in for Metal (README.md), which is never installed.
EXTRA_DIST += tests/metal/README.md tests/metal/apple_headers.py tests/metal/metal_stdlib tests/metal/translate.py

.PHONY: check-metal
if BUILD_METAL_STAND_IN
EXTRA_LTLIBRARIES += tests/metal/stand-in.la
CLEANFILES += tests/metal/stand-in.la
tests_metal_stand_in_la_CPPFLAGS = -D_GNU_SOURCE $(XXHASH_CFLAGS) -DSTAND_IN_PYTHON='"$(PYTHON)"' \
	-DSTAND_IN_SOURCES='"$(abs_top_srcdir)/tests/metal"' -DSTAND_IN_CACHE='"$(abs_top_builddir)/tests/metal/cache"'
# Methods take arguments that they do not need, and the sanitizers cannot follow fibers.
tests_metal_stand_in_la_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter -Wno-missing-prototypes -fno-sanitize=all
tests_metal_stand_in_la_LDFLAGS = $(PLUGIN_LDFLAGS) -rpath $(plugindir)
tests_metal_stand_in_la_LIBADD = $(XXHASH_LIBS) -lm
tests_metal_stand_in_la_SOURCES = tests/metal/commands.c tests/metal/device.c tests/metal/foundation.c \
	tests/metal/kernel.h tests/metal/library.c tests/metal/metal.h tests/metal/runtime.c tests/metal/runtime.h \
	tests/metal/threads.c

check-metal: all
	$(MAKE) $(AM_MAKEFLAGS) plugins/miai-metal.la tests/metal/stand-in.la
	$(AM_TESTS_ENVIRONMENT) $(srcdir)/tests/run-cli test_metal.py \
		$$($(PYTHON) -c 'import xdist' 2>/dev/null && echo --numprocesses auto --maxprocesses 8)
else
check-metal:
	@echo "The stand-in for Metal needs Linux on x86-64, and a build with the Metal backend." >&2; exit 1
endif

.PHONY: clean-metal
clean-local: clean-metal
clean-metal:
	rm -rf tests/metal/cache tests/metal/apple
