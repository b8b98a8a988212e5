ONNX_SCHEMA = core/formats/onnx/schema
EXTRA_DIST += $(ONNX_SCHEMA).proto
BUILT_SOURCES += $(ONNX_SCHEMA).pb-c.h
CLEANFILES += $(ONNX_SCHEMA).pb-c.c $(ONNX_SCHEMA).pb-c.h
nodist_core_libcore_la_SOURCES = core/formats/onnx/schema.pb-c.c

core/formats/onnx/schema.pb-c.h: core/formats/onnx/schema.proto
	$(AM_V_GEN)$(PROTOC) --proto_path=$(top_srcdir) --c_out=. $(top_srcdir)/$(ONNX_SCHEMA).proto
core/formats/onnx/schema.pb-c.c: core/formats/onnx/schema.pb-c.h
	@touch $@

core_libcore_la_SOURCES += core/formats/onnx/attributes.c core/formats/onnx/attributes.h
core_libcore_la_SOURCES += core/formats/onnx/axes.c core/formats/onnx/axes.h
core_libcore_la_SOURCES += core/formats/onnx/casts.c core/formats/onnx/casts.h
core_libcore_la_SOURCES += core/formats/onnx/convert.c core/formats/onnx/convert.h
core_libcore_la_SOURCES += core/formats/onnx/file.c core/formats/onnx/file.h
core_libcore_la_SOURCES += core/formats/onnx/formula.c core/formats/onnx/formula.h
core_libcore_la_SOURCES += core/formats/onnx/heads.c core/formats/onnx/heads.h
core_libcore_la_SOURCES += core/formats/onnx/import.c
core_libcore_la_SOURCES += core/formats/onnx/loop.c core/formats/onnx/loop.h
core_libcore_la_SOURCES += core/formats/onnx/metadata.c core/formats/onnx/metadata.h
core_libcore_la_SOURCES += core/formats/onnx/narrow.c core/formats/onnx/narrow.h
core_libcore_la_SOURCES += core/formats/onnx/nested.c core/formats/onnx/nested.h
core_libcore_la_SOURCES += core/formats/onnx/nodes.c core/formats/onnx/nodes.h
core_libcore_la_SOURCES += core/formats/onnx/ops_activation.c
core_libcore_la_SOURCES += core/formats/onnx/ops_attention.c
core_libcore_la_SOURCES += core/formats/onnx/ops_block_quantized.c
core_libcore_la_SOURCES += core/formats/onnx/ops_control.c
core_libcore_la_SOURCES += core/formats/onnx/ops_conv.c core/formats/onnx/ops_conv.h
core_libcore_la_SOURCES += core/formats/onnx/ops_cumulative.c
core_libcore_la_SOURCES += core/formats/onnx/ops_einsum.c
core_libcore_la_SOURCES += core/formats/onnx/ops_elementwise.c
core_libcore_la_SOURCES += core/formats/onnx/ops_fused.c
core_libcore_la_SOURCES += core/formats/onnx/ops_index.c
core_libcore_la_SOURCES += core/formats/onnx/ops_legacy.c
core_libcore_la_SOURCES += core/formats/onnx/ops_loss.c
core_libcore_la_SOURCES += core/formats/onnx/ops_matmul.c core/formats/onnx/ops_matmul.h
core_libcore_la_SOURCES += core/formats/onnx/ops_norm.c
core_libcore_la_SOURCES += core/formats/onnx/ops_pad.c
core_libcore_la_SOURCES += core/formats/onnx/ops_pool.c
core_libcore_la_SOURCES += core/formats/onnx/ops_position.c
core_libcore_la_SOURCES += core/formats/onnx/ops_qlinear.c
core_libcore_la_SOURCES += core/formats/onnx/ops_quantize.c
core_libcore_la_SOURCES += core/formats/onnx/ops_quantized_gemm.c
core_libcore_la_SOURCES += core/formats/onnx/ops_recurrent.c
core_libcore_la_SOURCES += core/formats/onnx/ops_reduction.c
core_libcore_la_SOURCES += core/formats/onnx/ops_resize.c
core_libcore_la_SOURCES += core/formats/onnx/ops_scatter.c
core_libcore_la_SOURCES += core/formats/onnx/ops_select.c
core_libcore_la_SOURCES += core/formats/onnx/ops_sequence.c
core_libcore_la_SOURCES += core/formats/onnx/ops_shape.c
core_libcore_la_SOURCES += core/formats/onnx/ops_transcendental.c
core_libcore_la_SOURCES += core/formats/onnx/ops_transformer.c core/formats/onnx/ops_transformer.h
core_libcore_la_SOURCES += core/formats/onnx/packed_matrix.c core/formats/onnx/packed_matrix.h
core_libcore_la_SOURCES += core/formats/onnx/order.c core/formats/onnx/order.h
core_libcore_la_SOURCES += core/formats/onnx/places.c core/formats/onnx/places.h
core_libcore_la_SOURCES += core/formats/onnx/ranks.c core/formats/onnx/ranks.h
core_libcore_la_SOURCES += core/formats/onnx/quantize.c core/formats/onnx/quantize.h
core_libcore_la_SOURCES += core/formats/onnx/reader.c core/formats/onnx/reader.h
core_libcore_la_SOURCES += core/formats/onnx/refusals.c core/formats/onnx/refusals.h
core_libcore_la_SOURCES += core/formats/onnx/sequence.c core/formats/onnx/sequence.h
core_libcore_la_SOURCES += core/formats/onnx/sizes.c core/formats/onnx/sizes.h
core_libcore_la_SOURCES += core/formats/onnx/sparse.c core/formats/onnx/sparse.h
core_libcore_la_SOURCES += core/formats/onnx/table.c
core_libcore_la_SOURCES += core/formats/onnx/tensor.c core/formats/onnx/tensor.h
core_libcore_la_SOURCES += core/formats/onnx/values.c core/formats/onnx/values.h
core_libcore_la_SOURCES += core/formats/onnx/window.c core/formats/onnx/window.h
