CUDA_PRELUDES = $(srcdir)/plugins/cuda/prelude.cu $(srcdir)/plugins/cuda/matrix_prelude.cu
EXTRA_DIST += $(CUDA_PRELUDES)

if BUILD_CUDA
BUILT_SOURCES += plugins/cuda/sources.h
CLEANFILES += plugins/cuda/sources.h plugins/cuda/sources.c

plugins/cuda/sources.h: $(CUDA_PRELUDES) plugins/gpu/embed.awk
	$(GPU_EMBED) -v prefix=cuda -v header=1 $(CUDA_PRELUDES) >$@.tmp && mv $@.tmp $@
plugins/cuda/sources.c: $(CUDA_PRELUDES) plugins/gpu/embed.awk
	$(GPU_EMBED) -v prefix=cuda $(CUDA_PRELUDES) >$@.tmp && mv $@.tmp $@

pluginexec_LTLIBRARIES += plugins/miai-cuda.la
plugins_miai_cuda_la_CPPFLAGS = $(GPU_CPPFLAGS)
plugins_miai_cuda_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_miai_cuda_la_LIBADD = plugins/gpu/libgpu.la
nodist_plugins_miai_cuda_la_SOURCES = plugins/cuda/sources.c plugins/cuda/sources.h
plugins_miai_cuda_la_SOURCES = \
	plugins/cuda/api_functions.h plugins/cuda/api_types.h \
	plugins/cuda/backend.c \
	plugins/cuda/buffers.c \
	plugins/cuda/calls.c plugins/cuda/calls.h \
	plugins/cuda/context.h \
	plugins/cuda/cublaslt.c plugins/cuda/cublaslt.h \
	plugins/cuda/devices.c plugins/cuda/devices.h \
	plugins/cuda/graphs.c plugins/cuda/graphs.h \
	plugins/cuda/kernels.c \
	plugins/cuda/launches.c plugins/cuda/launches.h \
	plugins/cuda/loader.c plugins/cuda/loader.h \
	plugins/cuda/pinned.c \
	plugins/cuda/queue.c

pluginexec_PROGRAMS += plugins/miai-cuda-probe
plugins_miai_cuda_probe_CPPFLAGS = $(GPU_CPPFLAGS)
plugins_miai_cuda_probe_SOURCES = plugins/cuda/probe.c plugins/cuda/calls.c plugins/cuda/devices.c \
	plugins/cuda/loader.c plugins/gpu/probe.c plugins/gpu/probe.h

# A probe lies beside its plugin, which libtool builds in .libs.
noinst_DATA += plugins/.libs/miai-cuda-probe
CLEANFILES += plugins/.libs/miai-cuda-probe
plugins/.libs/miai-cuda-probe: plugins/miai-cuda-probe
	$(AM_V_GEN)$(MKDIR_P) plugins/.libs && cp -p plugins/miai-cuda-probe $@
endif
