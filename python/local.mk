# The folder that `miai exec` puts on PYTHONPATH lies beside the ONNX Runtime library. It has a copy of the package
# miai.onnxruntime under the name onnxruntime, and the metadata by which libraries detect ONNX Runtime.
EXTRA_DIST += python/onnxruntime.dist-info/METADATA
BUILT_PYTHON_FOLDER = onnxruntime/.libs/python

# $(call COPY_PYTHON_FOLDER,FOLDER)
COPY_PYTHON_FOLDER = rm -rf "$1" && $(MKDIR_P) "$1/onnxruntime/capi" "$1/onnxruntime.dist-info" && \
	$(INSTALL_DATA) $(srcdir)/python/miai/onnxruntime/*.py "$1/onnxruntime" && \
	$(INSTALL_DATA) $(srcdir)/python/miai/onnxruntime/capi/*.py "$1/onnxruntime/capi" && \
	$(INSTALL_DATA) $(srcdir)/python/onnxruntime.dist-info/METADATA "$1/onnxruntime.dist-info"

$(BUILT_PYTHON_FOLDER)/onnxruntime.dist-info/METADATA: python/onnxruntime.dist-info/METADATA \
		$(wildcard $(srcdir)/python/miai/onnxruntime/*.py $(srcdir)/python/miai/onnxruntime/capi/*.py)
	$(AM_V_GEN)$(call COPY_PYTHON_FOLDER,$(BUILT_PYTHON_FOLDER))

.PHONY: onnxruntime-python
onnxruntime-python: $(BUILT_PYTHON_FOLDER)/onnxruntime.dist-info/METADATA
all-local: onnxruntime-python

install-exec-local:
	$(call COPY_PYTHON_FOLDER,$(DESTDIR)$(onnxruntimeexecdir)/python)
