# scripts/fuzz builds the program, which needs clang. The targets are a library so that `make programs` compiles them.
EXTRA_LTLIBRARIES += tests/fuzz/libtargets.la
tests_fuzz_libtargets_la_CPPFLAGS = $(CORE_CPPFLAGS)
tests_fuzz_libtargets_la_SOURCES = tests/fuzz/exercise.c tests/fuzz/exercise.h tests/fuzz/main.c tests/fuzz/mutate.c \
	tests/fuzz/mutate.h tests/fuzz/mutate_json.c tests/fuzz/mutate_katago.c tests/fuzz/mutate_onnx.c \
	tests/fuzz/targets.c tests/fuzz/targets.h

EXTRA_PROGRAMS = tests/fuzz/fuzz
tests_fuzz_fuzz_SOURCES =
tests_fuzz_fuzz_LDADD = tests/fuzz/libtargets.la core/libcore.la
tests_fuzz_fuzz_LDFLAGS = -fsanitize=fuzzer

CLEANFILES += tests/fuzz/fuzz tests/fuzz/libtargets.la
EXTRA_DIST += tests/fuzz/no_coverage.txt tests/fuzz/seeds.py tests/fuzz/seeds_control.py tests/fuzz/seeds_onnx.py
