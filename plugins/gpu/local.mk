# What the GPU backends share. Kernels are compiled on the device, so their text is built in.
GPU_CPPFLAGS = $(PLUGIN_CPPFLAGS) -I$(top_builddir)/plugins $(XXHASH_CFLAGS)
GPU_EMBED = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(AWK) -f $(top_srcdir)/plugins/gpu/embed.awk
GPU_KERNELS = $(srcdir)/plugins/gpu/kernels/common.cl $(srcdir)/plugins/gpu/kernels/elementwise.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/gather.cl $(srcdir)/plugins/gpu/kernels/known_answer.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/product.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/product_end.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/depthwise.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/winograd_tile.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/winograd_input.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/winograd_output.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/lines.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/reduce.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/softmax.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/norm.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/pool.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/rotary.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/attention.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/axis.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/cumulative_sum.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/sort.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/scatter.cl
EXTRA_DIST += $(GPU_KERNELS) plugins/gpu/embed.awk plugins/gpu/kernels/README.md

if BUILD_GPU
BUILT_SOURCES += plugins/gpu/sources.h
CLEANFILES += plugins/gpu/sources.h plugins/gpu/sources.c

plugins/gpu/sources.h: $(GPU_KERNELS) plugins/gpu/embed.awk
	$(GPU_EMBED) -v prefix=gpu -v header=1 $(GPU_KERNELS) >$@.tmp && mv $@.tmp $@
plugins/gpu/sources.c: $(GPU_KERNELS) plugins/gpu/embed.awk
	$(GPU_EMBED) -v prefix=gpu $(GPU_KERNELS) >$@.tmp && mv $@.tmp $@

noinst_LTLIBRARIES += plugins/gpu/libgpu.la
plugins_gpu_libgpu_la_CPPFLAGS = $(GPU_CPPFLAGS)
plugins_gpu_libgpu_la_LIBADD = $(XXHASH_LIBS) -lm
nodist_plugins_gpu_libgpu_la_SOURCES = plugins/gpu/sources.c plugins/gpu/sources.h
plugins_gpu_libgpu_la_SOURCES =
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/builder.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/builder.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/call.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/call.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/device.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/device.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/driver.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/epilogue.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/epilogue.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/expression.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/expression.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/fusion.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/fusion.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/gpu.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/known_answer.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/movement.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/program.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/program.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/stream.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/text.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/text.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/product.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/product.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/matmul.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/conv.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/conv.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/depthwise.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/winograd.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/lines.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/lines.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/reduce.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/norm.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/pool.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/attention.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/magnitude.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/magnitude.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/moments.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/moments.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/packing.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/precision.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/precision.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/axis.c
endif
