# What the `cpu` and GPU backends both need.
noinst_LTLIBRARIES += plugins/common/libcommon.la
plugins_common_libcommon_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_common_libcommon_la_SOURCES = \
	plugins/common/math/functions.h \
	plugins/common/math/long_functions.h \
	plugins/common/math/one_lane.h \
	plugins/common/math/scalar.h \
	plugins/common/sensitivity.c plugins/common/sensitivity.h \
	plugins/common/sizes.h \
	plugins/common/slabs.c plugins/common/slabs.h \
	plugins/common/strides.c plugins/common/strides.h \
	plugins/common/weight_cache.c plugins/common/weight_cache.h \
	plugins/common/winograd.h plugins/common/winograd_scalar.h plugins/common/winograd_transforms.h

# The core needs this too, and links it through `reference`.
noinst_LTLIBRARIES += plugins/common/libmath64.la
plugins_common_libmath64_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_common_libmath64_la_SOURCES = plugins/common/math64.c plugins/common/math64.h
