# The CUDA emulator (README.md), which is never installed. It needs NVIDIA's headers, so only `cuda-emulator` builds it.
CUDA_EMULATOR_INCLUDED = \
	tests/emulators/cuda/cublaslt_api.h \
	tests/emulators/cuda/driver.h \
	tests/emulators/cuda/emulator.h \
	tests/emulators/cuda/fragments.h \
	tests/emulators/cuda/kernel.h
CUDA_EMULATOR_DRIVER = \
	tests/emulators/cuda/devices.c \
	tests/emulators/cuda/errors.c \
	tests/emulators/cuda/gemm.c \
	tests/emulators/cuda/graphs.c \
	tests/emulators/cuda/launches.c \
	tests/emulators/cuda/memory.c \
	tests/emulators/cuda/modules.c \
	tests/emulators/cuda/objects.c \
	tests/emulators/cuda/shared_memory.c \
	tests/emulators/cuda/streams.c \
	tests/emulators/cuda/warp.c
EXTRA_DIST += $(CUDA_EMULATOR_INCLUDED) $(CUDA_EMULATOR_DRIVER) \
	tests/emulators/cuda/README.md \
	tests/emulators/cuda/builtins \
	tests/emulators/cuda/cublaslt.c \
	tests/emulators/cuda/cute_layouts.cpp \
	tests/emulators/cuda/nvrtc.c \
	tests/emulators/cuda/translate.py

CUDA_EMULATOR_FLAGS = $(EMULATOR_ENGINE_CPPFLAGS) -DEMULATOR_NAME='"CUDA"' -DEMULATOR_LIBRARY='"builtins"' \
	-DEMULATOR_SOURCES='"$(abs_top_srcdir)/tests/emulators/cuda"' \
	-DEMULATOR_CACHE='"$(abs_top_builddir)/tests/emulators/cuda/cache"' \
	-isystem "$${MIAI_TEST_NVIDIA:-/usr/local/cuda}/include" -mavx2 -mfma -mf16c
# Libtool would not give these names. The entry points take arguments that they do not need, and the sanitizers cannot
# follow fibers. The libraries stay loaded, so that they look for leaks only at exit.
CUDA_EMULATOR_LINK = $(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(CUDA_EMULATOR_FLAGS) $(AM_CFLAGS) -O2 -g \
	-Wno-unused-parameter -Wno-missing-prototypes -fno-sanitize=all -fPIC -shared \
	-Wl,-soname,$(@F),-z,defs,-z,nodelete,-Bsymbolic-functions -o $@
CUDA_EMULATOR_LIBCUDA = tests/emulators/cuda/lib/libcuda.so.1
CUDA_EMULATOR_USES_LIBCUDA = $(srcdir)/tests/emulators/engine/refuse.c $(srcdir)/tests/emulators/engine/memory.c \
	$(CUDA_EMULATOR_LIBCUDA)

$(CUDA_EMULATOR_LIBCUDA): $(CUDA_EMULATOR_DRIVER) $(CUDA_EMULATOR_INCLUDED) $(EMULATOR_ENGINE)
	$(CUDA_EMULATOR_LINK) $(CUDA_EMULATOR_DRIVER:%=$(srcdir)/%) $(srcdir)/tests/emulators/engine/*.c \
		$(XXHASH_LIBS) -ldl -lm

tests/emulators/cuda/lib/libnvrtc.so.13: tests/emulators/cuda/nvrtc.c $(CUDA_EMULATOR_LIBCUDA)
	$(CUDA_EMULATOR_LINK) $(srcdir)/tests/emulators/cuda/nvrtc.c $(CUDA_EMULATOR_USES_LIBCUDA)

tests/emulators/cuda/lib/libnvrtc.so.12: tests/emulators/cuda/nvrtc.c $(CUDA_EMULATOR_LIBCUDA)
	$(CUDA_EMULATOR_LINK) -DNVRTC_VERSION=12060 $(srcdir)/tests/emulators/cuda/nvrtc.c $(CUDA_EMULATOR_USES_LIBCUDA)

tests/emulators/cuda/lib/libcublasLt.so.13: tests/emulators/cuda/cublaslt.c $(CUDA_EMULATOR_LIBCUDA)
	$(CUDA_EMULATOR_LINK) $(srcdir)/tests/emulators/cuda/cublaslt.c $(CUDA_EMULATOR_USES_LIBCUDA)

.PHONY: cuda-emulator check-cuda
cuda-emulator: tests/emulators/cuda/lib/libnvrtc.so.13 tests/emulators/cuda/lib/libnvrtc.so.12 \
	tests/emulators/cuda/lib/libcublasLt.so.13

check-cuda: all cuda-emulator
	$(AM_TESTS_ENVIRONMENT) $(srcdir)/tests/run-pytest --cuda backends reproducible \
		$$($(PYTHON) -c 'import xdist' 2>/dev/null && echo --numprocesses auto --maxprocesses 8)

.PHONY: clean-cuda-emulator
clean-local: clean-cuda-emulator
clean-cuda-emulator:
	rm -rf tests/emulators/cuda/cache tests/emulators/cuda/lib
