# What the GPU backends share. Kernels are compiled on the device, so their text is built in.
GPU_CPPFLAGS = $(PLUGIN_CPPFLAGS) -I$(top_builddir)/plugins $(XXHASH_CFLAGS)
GPU_EMBED = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(AWK) -f $(top_srcdir)/plugins/gpu/embed.awk
GPU_KERNELS = $(srcdir)/plugins/gpu/kernels/common.cl $(srcdir)/plugins/gpu/kernels/elementwise.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/gather.cl $(srcdir)/plugins/gpu/kernels/known_answer.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/gemm.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/gemm_epilogue.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/depthwise.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/winograd_tile.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/winograd_input.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/winograd_output.cl
GPU_KERNELS += $(srcdir)/plugins/gpu/kernels/segmented_reduce.cl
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
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/movement.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/table.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/op.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/compile.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/program.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/stream.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/text.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/text.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/gemm.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/gemm.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/matmul.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/conv.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/conv_filters.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/depthwise.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/winograd.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/segmented_reduce.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/segmented_reduce.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/reduce.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/norm.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/pool.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/attention.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/half/magnitude.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/half/magnitude.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/half/moments.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/half/moments.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/gemm_pack.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/half/precision.c
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/half/precision.h
plugins_gpu_libgpu_la_SOURCES += plugins/gpu/ops/axis.c
endif
