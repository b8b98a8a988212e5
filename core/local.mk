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
include core/config/local.mk
include core/backend/local.mk
include core/runtime/local.mk
include core/batcher/local.mk
include core/files/local.mk
include core/report/local.mk
include core/check/local.mk
include core/conform/local.mk
include core/tune/local.mk

lib_LTLIBRARIES += core/libmiai.la
core_libmiai_la_SOURCES =
core_libmiai_la_LIBADD = core/libcore.la
core_libmiai_la_LDFLAGS = -version-info $(MIAI_LIBTOOL_VERSION) -no-undefined

# core/libmiai.map lists the exports. macOS has no symbol versions, and takes the names alone.
EXTRA_DIST += core/libmiai.map
CLEANFILES += core/libmiai.exports
if HOST_MACOS
EXTRA_core_libmiai_la_DEPENDENCIES = core/libmiai.exports
core_libmiai_la_LDFLAGS += -export-symbols core/libmiai.exports
else
EXTRA_core_libmiai_la_DEPENDENCIES = core/libmiai.map
core_libmiai_la_LDFLAGS += -Wl,--version-script=$(srcdir)/core/libmiai.map
endif
core/libmiai.exports: core/libmiai.map
	$(AM_V_GEN)$(MKDIR_P) core && $(SED) -n 's/^ *\(miai_[a-z0-9_]*\);$$/\1/p' $(srcdir)/core/libmiai.map >$@

# These hold MIAI_PLUGIN_DIR, MIAI_SYSCONF_DIR or PACKAGE_VERSION, so configuring again must rebuild them.
CONFIGURED_OBJECTS = core/config/libcore_la-paths.lo core/report/libcore_la-version.lo
$(CONFIGURED_OBJECTS): config.status
