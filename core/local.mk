CORE_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir) $(CJSON_CFLAGS) $(ZLIB_CFLAGS) $(XXHASH_CFLAGS) $(PROTOBUF_C_CFLAGS) \
	-DMIAI_PLUGIN_DIR='"$(plugindir)"' -DMIAI_SYSCONF_DIR='"$(sysconfdir)"'

# Unit tests link this archive, in which internal functions are still visible.
noinst_LTLIBRARIES += core/libcore.la
core_libcore_la_CPPFLAGS = $(CORE_CPPFLAGS)
core_libcore_la_LIBADD = plugins/cpu/reference/libreference.la \
	$(CJSON_LIBS) $(ZLIB_LIBS) $(XXHASH_LIBS) $(PROTOBUF_C_LIBS) -lm
core_libcore_la_SOURCES =

include core/base/local.mk
include core/graph/local.mk
include core/formats/local.mk
include core/formats/onnx/local.mk
include core/passes/local.mk
include core/runtime/local.mk
include core/report/local.mk
include core/check/local.mk
include core/conform/local.mk
include core/tune/local.mk

lib_LTLIBRARIES += core/libmiai.la
core_libmiai_la_SOURCES =
core_libmiai_la_LIBADD = core/libcore.la
core_libmiai_la_LDFLAGS = -version-info $(MIAI_LIBTOOL_VERSION) -no-undefined
