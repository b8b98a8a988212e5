# What the GPU backends share. Kernels are compiled on the device, so their text is built in.
GPU_CPPFLAGS = $(PLUGIN_CPPFLAGS) -I$(top_builddir)/plugins $(XXHASH_CFLAGS)
GPU_EMBED = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(AWK) -f $(top_srcdir)/plugins/gpu/embed.awk
GPU_KERNELS = \
	$(srcdir)/plugins/common/math/functions.h \
	$(srcdir)/plugins/common/math/long_functions.h \
	$(srcdir)/plugins/common/math/one_lane.h \
	$(srcdir)/plugins/gpu/kernels/attention.cl \
	$(srcdir)/plugins/gpu/kernels/axis.cl \
	$(srcdir)/plugins/gpu/kernels/common.cl \
	$(srcdir)/plugins/gpu/kernels/cpu_halves.cl \
	$(srcdir)/plugins/gpu/kernels/cpu_note.cl \
	$(srcdir)/plugins/gpu/kernels/cumulative_sum.cl \
	$(srcdir)/plugins/gpu/kernels/defined_attention.cl \
	$(srcdir)/plugins/gpu/kernels/defined_winograd_energy.cl \
	$(srcdir)/plugins/gpu/kernels/defined_winograd_input.cl \
	$(srcdir)/plugins/gpu/kernels/defined_winograd_mark.cl \
	$(srcdir)/plugins/gpu/kernels/defined_winograd_output.cl \
	$(srcdir)/plugins/gpu/kernels/defined_winograd_tile.cl \
	$(srcdir)/plugins/gpu/kernels/depthwise.cl \
	$(srcdir)/plugins/gpu/kernels/elementwise.cl \
	$(srcdir)/plugins/gpu/kernels/gather.cl \
	$(srcdir)/plugins/gpu/kernels/gemm.cl \
	$(srcdir)/plugins/gpu/kernels/gemm_epilogue.cl \
	$(srcdir)/plugins/gpu/kernels/gemm_sums.cl \
	$(srcdir)/plugins/gpu/kernels/im2col.cl \
	$(srcdir)/plugins/gpu/kernels/integer_gemm.cl \
	$(srcdir)/plugins/gpu/kernels/known_answer.cl \
	$(srcdir)/plugins/gpu/kernels/layer_norm.cl \
	$(srcdir)/plugins/gpu/kernels/math_layer.cl \
	$(srcdir)/plugins/gpu/kernels/matrix.cl \
	$(srcdir)/plugins/gpu/kernels/matrix_attention.cl \
	$(srcdir)/plugins/gpu/kernels/matrix_gemm.cl \
	$(srcdir)/plugins/gpu/kernels/note.cl \
	$(srcdir)/plugins/gpu/kernels/pool.cl \
	$(srcdir)/plugins/gpu/kernels/reduce.cl \
	$(srcdir)/plugins/gpu/kernels/registers.cl \
	$(srcdir)/plugins/gpu/kernels/roi_align.cl \
	$(srcdir)/plugins/gpu/kernels/rotary.cl \
	$(srcdir)/plugins/gpu/kernels/scan_notes.cl \
	$(srcdir)/plugins/gpu/kernels/row_norm.cl \
	$(srcdir)/plugins/gpu/kernels/scatter.cl \
	$(srcdir)/plugins/gpu/kernels/segmented_reduce.cl \
	$(srcdir)/plugins/gpu/kernels/softmax.cl \
	$(srcdir)/plugins/gpu/kernels/sort.cl \
	$(srcdir)/plugins/gpu/kernels/sums.cl \
	$(srcdir)/plugins/gpu/kernels/tiled_attention.cl \
	$(srcdir)/plugins/gpu/kernels/tiled_gemm.cl \
	$(srcdir)/plugins/gpu/kernels/winograd_input.cl \
	$(srcdir)/plugins/gpu/kernels/winograd_output.cl \
	$(srcdir)/plugins/gpu/kernels/winograd_tile.cl \
	$(srcdir)/plugins/common/winograd_transforms.h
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
plugins_gpu_libgpu_la_LIBADD = plugins/common/libcommon.la $(XXHASH_LIBS) -lm
nodist_plugins_gpu_libgpu_la_SOURCES = plugins/gpu/sources.c plugins/gpu/sources.h
plugins_gpu_libgpu_la_SOURCES = \
	plugins/gpu/builder.c plugins/gpu/builder.h \
	plugins/gpu/call.c plugins/gpu/call.h \
	plugins/gpu/compile.c plugins/gpu/compile.h \
	plugins/gpu/device.c plugins/gpu/device.h \
	plugins/gpu/driver.h \
	plugins/gpu/epilogue.c plugins/gpu/epilogue.h \
	plugins/gpu/expression.c plugins/gpu/expression.h \
	plugins/gpu/fusion.c plugins/gpu/fusion.h \
	plugins/gpu/gpu.h \
	plugins/gpu/half/known_faults.c plugins/gpu/half/known_faults.h \
	plugins/gpu/half/notes.c plugins/gpu/half/notes.h \
	plugins/gpu/half/precision.c plugins/gpu/half/precision.h \
	plugins/gpu/half/weight_range.c plugins/gpu/half/weight_range.h \
	plugins/gpu/half/widen.c plugins/gpu/half/widen.h \
	plugins/gpu/known_answer.c plugins/gpu/known_answer.h \
	plugins/gpu/matrix_test.c plugins/gpu/matrix_test.h \
	plugins/gpu/large_stack.c plugins/gpu/large_stack.h \
	plugins/gpu/open.c \
	plugins/gpu/ops/attention.c \
	plugins/gpu/ops/attention_operands.c plugins/gpu/ops/attention_operands.h \
	plugins/gpu/ops/axis.c \
	plugins/gpu/ops/conv.c \
	plugins/gpu/ops/conv_filters.c plugins/gpu/ops/conv_filters.h \
	plugins/gpu/ops/defined_winograd.c plugins/gpu/ops/defined_winograd.h \
	plugins/gpu/ops/depthwise.c plugins/gpu/ops/depthwise.h \
	plugins/gpu/ops/gemm.c plugins/gpu/ops/gemm.h \
	plugins/gpu/ops/gemm_knobs.h \
	plugins/gpu/ops/gemm_operands.c plugins/gpu/ops/gemm_operands.h \
	plugins/gpu/ops/gemm_pack.c \
	plugins/gpu/ops/integer_gemm.c \
	plugins/gpu/ops/matmul.c \
	plugins/gpu/ops/matrix_attention.c plugins/gpu/ops/matrix_attention.h \
	plugins/gpu/ops/matrix_gemm.c plugins/gpu/ops/matrix_gemm.h \
	plugins/gpu/ops/matrix_unit.c plugins/gpu/ops/matrix_unit.h \
	plugins/gpu/ops/movement.c \
	plugins/gpu/ops/norm.c \
	plugins/gpu/ops/op.h \
	plugins/gpu/ops/operands.c plugins/gpu/ops/operands.h \
	plugins/gpu/ops/plain_gemm.c plugins/gpu/ops/plain_gemm.h \
	plugins/gpu/ops/pool.c \
	plugins/gpu/ops/reduce.c \
	plugins/gpu/ops/segmented_reduce.c plugins/gpu/ops/segmented_reduce.h \
	plugins/gpu/ops/table.c plugins/gpu/ops/table.h \
	plugins/gpu/ops/tiled_attention.c plugins/gpu/ops/tiled_attention.h \
	plugins/gpu/ops/vector_width.c plugins/gpu/ops/vector_width.h \
	plugins/gpu/ops/winograd.c plugins/gpu/ops/winograd.h \
	plugins/gpu/program.c plugins/gpu/program.h \
	plugins/gpu/slots.c plugins/gpu/slots.h \
	plugins/gpu/stream.c \
	plugins/gpu/tensor.c \
	plugins/gpu/text.c plugins/gpu/text.h
endif
