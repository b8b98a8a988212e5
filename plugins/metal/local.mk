METAL_PRELUDES = $(srcdir)/plugins/metal/prelude.metal $(srcdir)/plugins/metal/matrix_prelude.metal
EXTRA_DIST += $(METAL_PRELUDES)

if BUILD_METAL
BUILT_SOURCES += plugins/metal/sources.h
CLEANFILES += plugins/metal/sources.h plugins/metal/sources.c

plugins/metal/sources.h: $(METAL_PRELUDES) plugins/gpu/embed.awk
	$(GPU_EMBED) -v prefix=metal -v header=1 $(METAL_PRELUDES) >$@.tmp && mv $@.tmp $@
plugins/metal/sources.c: $(METAL_PRELUDES) plugins/gpu/embed.awk
	$(GPU_EMBED) -v prefix=metal $(METAL_PRELUDES) >$@.tmp && mv $@.tmp $@

if BUILD_METAL_EMULATOR
check_LTLIBRARIES += plugins/miai-metal.la
else
pluginexec_LTLIBRARIES += plugins/miai-metal.la
endif
plugins_miai_metal_la_CPPFLAGS = $(GPU_CPPFLAGS)
plugins_miai_metal_la_LDFLAGS = $(PLUGIN_LDFLAGS) -rpath $(plugindir)
plugins_miai_metal_la_LIBADD = plugins/gpu/libgpu.la
nodist_plugins_miai_metal_la_SOURCES = plugins/metal/sources.c plugins/metal/sources.h
plugins_miai_metal_la_SOURCES = \
	plugins/metal/backend.c \
	plugins/metal/buffers.c \
	plugins/metal/commands.c \
	plugins/metal/devices.c \
	plugins/metal/metal.h \
	plugins/metal/objc.c plugins/metal/objc.h \
	plugins/metal/resources.c
endif
