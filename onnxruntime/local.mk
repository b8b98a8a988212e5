# The library that answers ONNX Runtime's C API. It has a folder of its own, so it never shadows a system's copy.
# Automake installs a folder with "exec" in its name along with the other files that depend on the architecture.
onnxruntimeexecdir = $(pkglibdir)/onnxruntime
onnxruntimeexec_LTLIBRARIES = onnxruntime/libonnxruntime.la

# Programs that were built for ONNX Runtime 1.1 up to this minor version can load the library.
NEWEST_API_VERSION = 40

onnxruntime_libonnxruntime_la_CPPFLAGS = $(AM_CPPFLAGS) $(CJSON_CFLAGS) -DNEWEST_API_VERSION=$(NEWEST_API_VERSION)
onnxruntime_libonnxruntime_la_LIBADD = $(CJSON_LIBS)
onnxruntime_libonnxruntime_la_LDFLAGS = -version-number 1:0:0 -no-undefined
onnxruntime_libonnxruntime_la_SOURCES =
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/abi.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/async.c
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/binding.c
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/containers.c onnxruntime/containers.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/env.c onnxruntime/env.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/exec_link.c onnxruntime/exec_link.h onnxruntime/exec_protocol.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/functions.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/load.c
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/lock.c onnxruntime/lock.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/log.c onnxruntime/log.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/memory.c onnxruntime/memory.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/metadata.c onnxruntime/metadata.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/options.c onnxruntime/options.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/pairs.c onnxruntime/pairs.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/ports.c onnxruntime/ports.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/providers.c
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/python.c
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/run.c onnxruntime/run.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/session.c onnxruntime/session.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/slots.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/status.c onnxruntime/status.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/table.c
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/type_info.c onnxruntime/type_info.h
onnxruntime_libonnxruntime_la_SOURCES += onnxruntime/value.c onnxruntime/value.h

# libtool would link this library to libmiai.la again as it installs, which fails if `make install` is given another
# libdir. So it is linked once, and finds libmiai by a relative path: in libdir, or in a build tree by a link beside it.
EXTRA_onnxruntime_libonnxruntime_la_DEPENDENCIES =
if HOST_MACOS
onnxruntime_libonnxruntime_la_LIBADD += core/libmiai.la
else
EXTRA_onnxruntime_libonnxruntime_la_DEPENDENCIES += onnxruntime/.libs/libmiai.so.0
onnxruntime_libonnxruntime_la_LDFLAGS += -Wl,core/.libs/libmiai.so '-Wl,-rpath,$$ORIGIN/../..:$$ORIGIN'
endif
onnxruntime/.libs/libmiai.so.0: | core/libmiai.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ln -sf ../../core/.libs/$(@F) $@

# A program asks for the symbol version of its exact release, such as VERS_1.24.2. The loader refuses a library that
# has versions but not that one, and warns of one that has none. So each release gets an empty version, and the
# symbols stay unversioned, which matches any.
CLEANFILES += onnxruntime/versions.map
if !HOST_MACOS
EXTRA_onnxruntime_libonnxruntime_la_DEPENDENCIES += onnxruntime/versions.map
onnxruntime_libonnxruntime_la_LDFLAGS += -Wl,--version-script=onnxruntime/versions.map
endif
onnxruntime/versions.map: $(srcdir)/onnxruntime/local.mk
	$(AM_V_GEN)$(MKDIR_P) onnxruntime && $(AWK) 'BEGIN { for (minor = 1; minor <= $(NEWEST_API_VERSION); minor++) \
		for (patch = 0; patch <= 9; patch++) print "VERS_1." minor "." patch " {};" }' >$@
