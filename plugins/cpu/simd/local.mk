if BUILD_CPU
pluginexec_LTLIBRARIES += plugins/miai-cpu.la
plugins_miai_cpu_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_miai_cpu_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_miai_cpu_la_LIBADD = plugins/common/libcommon.la plugins/cpu/reference/libreference.la -lm
plugins_miai_cpu_la_SOURCES = \
	plugins/cpu/simd/backend.c \
	plugins/cpu/simd/builder.c plugins/cpu/simd/builder.h \
	plugins/cpu/simd/compile.c plugins/cpu/simd/compile.h \
	plugins/cpu/simd/copy.c plugins/cpu/simd/copy.h \
	plugins/cpu/simd/device.c plugins/cpu/simd/device.h \
	plugins/cpu/simd/fusion.c plugins/cpu/simd/fusion.h \
	plugins/cpu/simd/knobs.c plugins/cpu/simd/knobs.h \
	plugins/cpu/simd/panels.c plugins/cpu/simd/panels.h \
	plugins/cpu/simd/program.c plugins/cpu/simd/program.h \
	plugins/cpu/simd/stage_patterns.c plugins/cpu/simd/stage_patterns.h \
	plugins/cpu/simd/view.c plugins/cpu/simd/view.h \
	plugins/cpu/simd/workspace.c plugins/cpu/simd/workspace.h \
	plugins/cpu/simd/direct/band.c plugins/cpu/simd/direct/band.h \
	plugins/cpu/simd/direct/blend.h \
	plugins/cpu/simd/direct/blocks.c plugins/cpu/simd/direct/blocks.h \
	plugins/cpu/simd/direct/dense.h \
	plugins/cpu/simd/direct/dense_step.c \
	plugins/cpu/simd/direct/depthwise.h \
	plugins/cpu/simd/direct/depthwise_step.c \
	plugins/cpu/simd/direct/direct.h \
	plugins/cpu/simd/direct/direct_portable.c \
	plugins/cpu/simd/direct/layer.c plugins/cpu/simd/direct/layer.h \
	plugins/cpu/simd/direct/planar.h \
	plugins/cpu/simd/direct/planar_step.c \
	plugins/cpu/simd/direct/steps.h \
	plugins/cpu/simd/direct/table.h \
	plugins/cpu/simd/direct/tile.h \
	plugins/cpu/simd/direct/tile_epilogue.c plugins/cpu/simd/direct/tile_epilogue.h \
	plugins/cpu/simd/compressed/compressed.h \
	plugins/cpu/simd/compressed/compressed_portable.c \
	plugins/cpu/simd/compressed/digits.h \
	plugins/cpu/simd/compressed/floats.h \
	plugins/cpu/simd/compressed/pack.c plugins/cpu/simd/compressed/pack.h \
	plugins/cpu/simd/int16/attention.h \
	plugins/cpu/simd/int16/avx512.h \
	plugins/cpu/simd/int16/format.c plugins/cpu/simd/int16/format.h \
	plugins/cpu/simd/int16/gemm.h \
	plugins/cpu/simd/int16/int16.h \
	plugins/cpu/simd/int16/quads.h \
	plugins/cpu/simd/int16/quantise.h \
	plugins/cpu/simd/int16/x86.h \
	plugins/cpu/simd/int8/gemm.h \
	plugins/cpu/simd/int8/int8.h \
	plugins/cpu/simd/int8/int8_portable.c \
	plugins/cpu/simd/int8/lookup.h \
	plugins/cpu/simd/int8/pack.c plugins/cpu/simd/int8/pack.h \
	plugins/cpu/simd/int8/packing.h \
	plugins/cpu/simd/int8/range.h \
	plugins/cpu/simd/int8/rescale.h \
	plugins/cpu/simd/int8/template.h \
	plugins/cpu/simd/int8/windows.h \
	plugins/cpu/simd/int8/winograd.h \
	plugins/cpu/simd/integer/integer.h \
	plugins/cpu/simd/integer/integer_portable.c \
	plugins/cpu/simd/integer/loops.h \
	plugins/cpu/simd/integer/table.h \
	plugins/cpu/simd/integer/width.h \
	plugins/cpu/simd/kernels/attention.h \
	plugins/cpu/simd/kernels/avx2.h \
	plugins/cpu/simd/kernels/avx512.h \
	plugins/cpu/simd/kernels/bytes.h \
	plugins/cpu/simd/kernels/decode.h \
	plugins/cpu/simd/kernels/doubles.h \
	plugins/cpu/simd/kernels/epilogue.h \
	plugins/cpu/simd/kernels/exact_fma.h \
	plugins/cpu/simd/kernels/gemm.h \
	plugins/cpu/simd/kernels/gemv.h \
	plugins/cpu/simd/kernels/kernels.h \
	plugins/cpu/simd/kernels/long_functions.h \
	plugins/cpu/simd/kernels/neon.h \
	plugins/cpu/simd/kernels/online_softmax.h \
	plugins/cpu/simd/kernels/portable.c plugins/cpu/simd/kernels/portable.h \
	plugins/cpu/simd/kernels/recurrent.h \
	plugins/cpu/simd/kernels/rows.h \
	plugins/cpu/simd/kernels/sparse.h \
	plugins/cpu/simd/kernels/strip.h \
	plugins/cpu/simd/kernels/sums.h \
	plugins/cpu/simd/kernels/table.h \
	plugins/cpu/simd/kernels/template.h \
	plugins/cpu/simd/kernels/vector_math.h \
	plugins/cpu/simd/kernels/vector_ops.h \
	plugins/cpu/simd/kernels/windows.h \
	plugins/cpu/simd/kernels/winograd_line.h \
	plugins/cpu/simd/winograd/outliers.h \
	plugins/cpu/simd/winograd/tiles.h \
	plugins/cpu/simd/winograd/winograd.h \
	plugins/cpu/simd/winograd/winograd_portable.c \
	plugins/cpu/simd/paired/format.c plugins/cpu/simd/paired/format.h \
	plugins/cpu/simd/paired/gemm.h \
	plugins/cpu/simd/paired/attention.h \
	plugins/cpu/simd/paired/head.c plugins/cpu/simd/paired/head.h \
	plugins/cpu/simd/paired/measure.h \
	plugins/cpu/simd/paired/paired.h \
	plugins/cpu/simd/paired/steps.h \
	plugins/cpu/simd/ops/attention.c plugins/cpu/simd/ops/attention.h \
	plugins/cpu/simd/ops/attention_decode.c plugins/cpu/simd/ops/attention_decode.h \
	plugins/cpu/simd/ops/axis.c \
	plugins/cpu/simd/ops/byte_passes.c plugins/cpu/simd/ops/byte_passes.h \
	plugins/cpu/simd/ops/column_norm.c \
	plugins/cpu/simd/ops/column_norm.h \
	plugins/cpu/simd/ops/conv.c \
	plugins/cpu/simd/ops/conv_integer.c \
	plugins/cpu/simd/ops/conv_shape.c plugins/cpu/simd/ops/conv_shape.h \
	plugins/cpu/simd/ops/direct_tile.c plugins/cpu/simd/ops/direct_tile.h \
	plugins/cpu/simd/ops/fallback.c \
	plugins/cpu/simd/ops/float64.c \
	plugins/cpu/simd/ops/gather.c \
	plugins/cpu/simd/ops/gemm.c plugins/cpu/simd/ops/gemm.h \
	plugins/cpu/simd/ops/gemm_run.c plugins/cpu/simd/ops/gemm_run.h \
	plugins/cpu/simd/ops/integer_gemm.c plugins/cpu/simd/ops/integer_gemm.h \
	plugins/cpu/simd/ops/integer_step.c plugins/cpu/simd/ops/integer_step.h \
	plugins/cpu/simd/ops/map.c \
	plugins/cpu/simd/ops/matmul.c \
	plugins/cpu/simd/ops/matmul_compressed.c plugins/cpu/simd/ops/matmul_compressed.h \
	plugins/cpu/simd/ops/matmul_integer.c \
	plugins/cpu/simd/ops/movement.c \
	plugins/cpu/simd/ops/norm.c \
	plugins/cpu/simd/ops/ops.h \
	plugins/cpu/simd/ops/quantise.c plugins/cpu/simd/ops/quantise.h \
	plugins/cpu/simd/ops/quantised_rows.c plugins/cpu/simd/ops/quantised_rows.h \
	plugins/cpu/simd/ops/recurrent.c \
	plugins/cpu/simd/ops/reduce.c \
	plugins/cpu/simd/ops/reduce_integer.c plugins/cpu/simd/ops/reduce_integer.h \
	plugins/cpu/simd/ops/register_epilogue.c plugins/cpu/simd/ops/register_epilogue.h \
	plugins/cpu/simd/ops/resample.c plugins/cpu/simd/ops/resample.h \
	plugins/cpu/simd/ops/shared.c \
	plugins/cpu/simd/ops/window.c plugins/cpu/simd/ops/window.h \
	plugins/cpu/simd/ops/window_integer.c plugins/cpu/simd/ops/window_integer.h \
	plugins/cpu/simd/ops/winograd_integer.c plugins/cpu/simd/ops/winograd_integer.h \
	plugins/cpu/simd/ops/winograd_line.c \
	plugins/cpu/simd/ops/winograd_line.h \
	plugins/cpu/simd/ops/winograd.c plugins/cpu/simd/ops/winograd.h

# A checksum of the sources, so that another build's tunings are not used.
CPU_BUILD_INPUTS = $(plugins_miai_cpu_la_SOURCES) \
	plugins/common/math/functions.h \
	plugins/common/math/long_functions.h \
	plugins/cpu/simd/compressed/compressed_avx2.c \
	plugins/cpu/simd/compressed/compressed_avx512.c \
	plugins/cpu/simd/compressed/compressed_neon.c \
	plugins/cpu/simd/direct/direct_avx2.c \
	plugins/cpu/simd/direct/direct_avx512.c \
	plugins/cpu/simd/direct/direct_neon.c \
	plugins/cpu/simd/int16/int16_avx2.c \
	plugins/cpu/simd/int16/int16_avx512.c \
	plugins/cpu/simd/int16/int16_avx512paired.c \
	plugins/cpu/simd/int16/int16_neon.c \
	plugins/cpu/simd/int8/int8_avx2.c \
	plugins/cpu/simd/int8/int8_avx2_bytes.c \
	plugins/cpu/simd/int8/int8_avx512.c \
	plugins/cpu/simd/int8/int8_neon.c \
	plugins/cpu/simd/integer/integer_avx2.c \
	plugins/cpu/simd/integer/integer_avx512.c \
	plugins/cpu/simd/integer/integer_neon.c \
	plugins/cpu/simd/kernels/avx2.c \
	plugins/cpu/simd/paired/paired_avx512.c \
	plugins/cpu/simd/kernels/avx512.c \
	plugins/cpu/simd/kernels/neon.c \
	plugins/cpu/simd/winograd/winograd_avx2.c \
	plugins/cpu/simd/winograd/winograd_avx512.c \
	plugins/cpu/simd/winograd/winograd_neon.c
nodist_plugins_miai_cpu_la_SOURCES = plugins/cpu/simd/build.c
CLEANFILES += plugins/cpu/simd/build.c
plugins/cpu/simd/build.c: $(CPU_BUILD_INPUTS)
	$(AM_V_GEN)$(MKDIR_P) plugins/cpu/simd && set -- `cd $(srcdir) && cat $(CPU_BUILD_INPUTS) | cksum` && \
	printf '#include "cpu/simd/knobs.h"\nconst char cpu_build[] = "%s";\n' "$$1" >$@

# Each instruction set is a library of its own, so that only its kernels are compiled for it.
if HOST_AARCH64
plugins_miai_cpu_la_CPPFLAGS += -DCPU_HAS_NEON_KERNELS
plugins_miai_cpu_la_LIBADD += plugins/cpu/simd/libneon.la
noinst_LTLIBRARIES += plugins/cpu/simd/libneon.la
plugins_cpu_simd_libneon_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_cpu_simd_libneon_la_SOURCES = plugins/cpu/simd/direct/direct_neon.c \
	plugins/cpu/simd/winograd/winograd_neon.c \
	plugins/cpu/simd/int8/int8_neon.c \
	plugins/cpu/simd/kernels/neon.c plugins/cpu/simd/integer/integer_neon.c
plugins_cpu_simd_libneon_la_SOURCES += plugins/cpu/simd/compressed/compressed_neon.c
plugins_miai_cpu_la_LIBADD += plugins/cpu/simd/libneondot.la
noinst_LTLIBRARIES += plugins/cpu/simd/libneondot.la
plugins_cpu_simd_libneondot_la_CPPFLAGS = $(PLUGIN_CPPFLAGS) -DWITH_DOT
plugins_cpu_simd_libneondot_la_CFLAGS = $(AM_CFLAGS)
# Every Mac with an Arm processor has the dot product, so its compilers need no flag.
if !HOST_MACOS
plugins_cpu_simd_libneondot_la_CFLAGS += -march=armv8.2-a+dotprod
endif
plugins_cpu_simd_libneondot_la_SOURCES = plugins/cpu/simd/int8/int8_neon.c plugins/cpu/simd/int16/int16_neon.c
plugins_cpu_simd_libneondot_la_SOURCES += plugins/cpu/simd/compressed/compressed_neon.c
else
plugins_miai_cpu_la_LIBADD += plugins/cpu/simd/libportablefma.la
noinst_LTLIBRARIES += plugins/cpu/simd/libportablefma.la
plugins_cpu_simd_libportablefma_la_CPPFLAGS = $(PLUGIN_CPPFLAGS) -DEXACT_FMA
plugins_cpu_simd_libportablefma_la_SOURCES = plugins/cpu/simd/compressed/compressed_portable.c \
	plugins/cpu/simd/direct/direct_portable.c \
	plugins/cpu/simd/kernels/portable.c \
	plugins/cpu/simd/winograd/winograd_portable.c
endif
if HOST_X86_64
plugins_miai_cpu_la_CPPFLAGS += -DCPU_HAS_X86_KERNELS
plugins_miai_cpu_la_LIBADD += plugins/cpu/simd/libavx2.la plugins/cpu/simd/libavx512.la
noinst_LTLIBRARIES += plugins/cpu/simd/libavx2.la plugins/cpu/simd/libavx512.la
plugins_cpu_simd_libavx2_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_cpu_simd_libavx2_la_CFLAGS = $(AM_CFLAGS) -mavx2 -mfma -mf16c
plugins_cpu_simd_libavx2_la_SOURCES = plugins/cpu/simd/direct/direct_avx2.c \
	plugins/cpu/simd/int8/int8_avx2_bytes.c \
	plugins/cpu/simd/winograd/winograd_avx2.c \
	plugins/cpu/simd/int8/int8_avx2.c \
	plugins/cpu/simd/int16/int16_avx2.c plugins/cpu/simd/integer/integer_avx2.c \
	plugins/cpu/simd/kernels/avx2.c
plugins_cpu_simd_libavx2_la_SOURCES += plugins/cpu/simd/compressed/compressed_avx2.c
plugins_cpu_simd_libavx512_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_cpu_simd_libavx512_la_CFLAGS = $(AM_CFLAGS) -mavx512f -mfma
plugins_cpu_simd_libavx512_la_SOURCES = plugins/cpu/simd/paired/paired_avx512.c \
	plugins/cpu/simd/direct/direct_avx512.c \
	plugins/cpu/simd/winograd/winograd_avx512.c \
	plugins/cpu/simd/kernels/avx512.c
plugins_miai_cpu_la_LIBADD += plugins/cpu/simd/libavx512bw.la
noinst_LTLIBRARIES += plugins/cpu/simd/libavx512bw.la
plugins_cpu_simd_libavx512bw_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_cpu_simd_libavx512bw_la_CFLAGS = $(AM_CFLAGS) -mavx512f -mavx512bw -mavx512dq -mavx512vl
plugins_cpu_simd_libavx512bw_la_SOURCES = plugins/cpu/simd/int8/int8_avx512.c \
	plugins/cpu/simd/int16/int16_avx512.c \
	plugins/cpu/simd/integer/integer_avx512.c
plugins_cpu_simd_libavx512bw_la_SOURCES += plugins/cpu/simd/compressed/compressed_avx512.c
plugins_miai_cpu_la_LIBADD += plugins/cpu/simd/libavxvnni.la plugins/cpu/simd/libavx512vnni.la
noinst_LTLIBRARIES += plugins/cpu/simd/libavxvnni.la plugins/cpu/simd/libavx512vnni.la
plugins_cpu_simd_libavxvnni_la_CPPFLAGS = $(PLUGIN_CPPFLAGS) -DWITH_VNNI
plugins_cpu_simd_libavxvnni_la_CFLAGS = $(plugins_cpu_simd_libavx2_la_CFLAGS) -mavxvnni
plugins_cpu_simd_libavxvnni_la_SOURCES = plugins/cpu/simd/int8/int8_avx2.c \
	plugins/cpu/simd/int16/int16_avx2.c
plugins_cpu_simd_libavxvnni_la_SOURCES += plugins/cpu/simd/compressed/compressed_avx2.c
plugins_cpu_simd_libavx512vnni_la_CPPFLAGS = $(PLUGIN_CPPFLAGS) -DWITH_VNNI
plugins_cpu_simd_libavx512vnni_la_CFLAGS = $(plugins_cpu_simd_libavx512bw_la_CFLAGS) -mavx512vnni
plugins_cpu_simd_libavx512vnni_la_SOURCES = plugins/cpu/simd/int8/int8_avx512.c \
	plugins/cpu/simd/int16/int16_avx512.c plugins/cpu/simd/int16/int16_avx512paired.c
plugins_cpu_simd_libavx512vnni_la_SOURCES += plugins/cpu/simd/compressed/compressed_avx512.c
endif
endif
