OPENCL_PRELUDE = $(srcdir)/plugins/opencl/prelude.cl
EXTRA_DIST += $(OPENCL_PRELUDE)

if BUILD_OPENCL
BUILT_SOURCES += plugins/opencl/sources.h
CLEANFILES += plugins/opencl/sources.h plugins/opencl/sources.c

plugins/opencl/sources.h: $(OPENCL_PRELUDE) plugins/gpu/embed.awk
	$(GPU_EMBED) -v prefix=opencl -v header=1 $(OPENCL_PRELUDE) >$@.tmp && mv $@.tmp $@
plugins/opencl/sources.c: $(OPENCL_PRELUDE) plugins/gpu/embed.awk
	$(GPU_EMBED) -v prefix=opencl $(OPENCL_PRELUDE) >$@.tmp && mv $@.tmp $@

pluginexec_LTLIBRARIES += plugins/miai-opencl.la
plugins_miai_opencl_la_CPPFLAGS = $(GPU_CPPFLAGS) $(OPENCL_CFLAGS) $(CLBLAST_CFLAGS) \
	-DCLBLAST_LIBDIR='"$(CLBLAST_LIBDIR)"'
plugins_miai_opencl_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_miai_opencl_la_LIBADD = plugins/gpu/libgpu.la
nodist_plugins_miai_opencl_la_SOURCES = plugins/opencl/sources.c plugins/opencl/sources.h
plugins_miai_opencl_la_SOURCES = \
	plugins/opencl/backend.c \
	plugins/opencl/buffers.c \
	plugins/opencl/clblast.c \
	plugins/opencl/devices.c \
	plugins/opencl/errors.c \
	plugins/opencl/kernels.c \
	plugins/opencl/loader.c plugins/opencl/loader.h \
	plugins/opencl/opencl.h \
	plugins/opencl/queue.c

pluginexec_PROGRAMS += plugins/miai-opencl-probe
plugins_miai_opencl_probe_CPPFLAGS = $(GPU_CPPFLAGS) $(OPENCL_CFLAGS)
plugins_miai_opencl_probe_SOURCES = plugins/opencl/probe.c plugins/opencl/devices.c plugins/opencl/errors.c \
	plugins/opencl/loader.c plugins/gpu/probe.c plugins/gpu/probe.h

# A probe lies beside its plugin, which libtool builds in .libs.
noinst_DATA += plugins/.libs/miai-opencl-probe
CLEANFILES += plugins/.libs/miai-opencl-probe
plugins/.libs/miai-opencl-probe: plugins/miai-opencl-probe
	$(AM_V_GEN)$(MKDIR_P) plugins/.libs && cp -p plugins/miai-opencl-probe $@
endif
