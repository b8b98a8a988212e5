# The engine of the Metal and CUDA emulators. Each defines these macros for it:
#   EMULATOR_NAME     starts its messages
#   EMULATOR_SOURCES  the folder with its translate.py and kernel.h
#   EMULATOR_LIBRARY  the file there that stands for the kernel language's library
#   EMULATOR_CACHE    the folder for compiled kernels
EMULATOR_ENGINE = \
	tests/emulators/engine/compile.c \
	tests/emulators/engine/engine.h \
	tests/emulators/engine/memory.c \
	tests/emulators/engine/refuse.c \
	tests/emulators/engine/threads.c tests/emulators/engine/threads.h
EMULATOR_ENGINE_CPPFLAGS = -D_GNU_SOURCE $(XXHASH_CFLAGS) -DEMULATOR_PYTHON='"$(PYTHON)"'
