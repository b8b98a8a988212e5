# One Makefile for the whole tree; each folder lists its own files in a local.mk.
ACLOCAL_AMFLAGS = -I m4

# Code outside the core sees only the public headers.
AM_CPPFLAGS = -I$(top_srcdir)/include -D_POSIX_C_SOURCE=200809L
AM_CFLAGS = $(MIAI_CFLAGS)
PLUGIN_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/plugins
PLUGIN_LDFLAGS = -module -avoid-version -shared -no-undefined

pkginclude_HEADERS = include/miai/backend.h include/miai/batcher.h include/miai/conform.h include/miai/half.h \
	include/miai/miai.h include/miai/tools.h include/miai/types.h

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
pluginexec_LTLIBRARIES =
pluginexec_PROGRAMS =
noinst_DATA =
EXTRA_LTLIBRARIES =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md LICENSE README.md debian docs schemas scripts
EXTRA_DIST += .clang-format .clang-tidy mypy.ini ruff.toml
EXTRA_DIST += plugins/common/math/.clang-format plugins/cpu/simd/.clang-format
# Not all of python/: a build folder may have an environment of that name.
EXTRA_DIST += pyproject.toml python/miai python/type_test.py python/wheel tests/python examples/ray

include core/local.mk
include plugins/common/local.mk
include plugins/cpu/scalar/local.mk
include plugins/cpu/reference/local.mk
include plugins/cpu/simd/local.mk
include plugins/gpu/local.mk
include plugins/opencl/local.mk
include plugins/cuda/local.mk
include plugins/metal/local.mk
include cli/local.mk
include onnxruntime/local.mk
include python/local.mk
include install.mk
include examples/local.mk
include bench/local.mk
include tests/local.mk
include tests/emulators/cuda/local.mk
include tests/emulators/engine/local.mk
include tests/emulators/metal/local.mk
include tests/fuzz/local.mk

# Everything that is compiled, the tests' programs included.
# Generated headers come first, which automake sees to only for its own targets.
.PHONY: generated programs
generated: $(BUILT_SOURCES)
programs: generated
	$(MAKE) $(AM_MAKEFLAGS) all-am $(check_PROGRAMS) $(check_LTLIBRARIES) $(EXTRA_LTLIBRARIES)

# Folders that are named whole in EXTRA_DIST may hold what Python and editors left there.
dist-hook:
	find $(distdir) -type d ! -perm -200 -exec chmod u+w {} +
	find $(distdir) \( -name __pycache__ -o -name '.*_cache' -o -name '*.egg-info' -o -name '*~' \) -prune \
		-exec rm -rf {} +
