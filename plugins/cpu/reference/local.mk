noinst_LTLIBRARIES += plugins/cpu/reference/libreference.la
plugins_cpu_reference_libreference_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_cpu_reference_libreference_la_CFLAGS = $(AM_CFLAGS) -ftree-vectorize
plugins_cpu_reference_libreference_la_LIBADD = plugins/cpu/scalar/libscalar.la
plugins_cpu_reference_libreference_la_SOURCES = \
	plugins/cpu/reference/attention.c \
	plugins/cpu/reference/axis.c \
	plugins/cpu/reference/defined/attention.c plugins/cpu/reference/defined/attention.h \
	plugins/cpu/reference/defined/normalize.c plugins/cpu/reference/defined/normalize.h \
	plugins/cpu/reference/defined/reduce.c plugins/cpu/reference/defined/reduce.h \
	plugins/cpu/reference/defined/scatter.c plugins/cpu/reference/defined/scatter.h \
	plugins/cpu/reference/compressed.c plugins/cpu/reference/compressed.h \
	plugins/cpu/reference/defined/elementwise.c plugins/cpu/reference/defined/elementwise.h \
	plugins/cpu/reference/defined/dot.c plugins/cpu/reference/defined/dot.h \
	plugins/cpu/reference/defined/products.c plugins/cpu/reference/defined/products.h \
	plugins/cpu/reference/defined/winograd.c plugins/cpu/reference/defined/winograd.h \
	plugins/cpu/reference/stacks.h \
	plugins/cpu/reference/defined/fourier.c plugins/cpu/reference/defined/fourier.h \
	plugins/cpu/reference/defined/recurrent.c plugins/cpu/reference/defined/recurrent.h \
	plugins/cpu/reference/gemm.c \
	plugins/cpu/reference/kernels.h \
	plugins/cpu/reference/normalize.c \
	plugins/cpu/reference/recurrent.c \
	plugins/cpu/reference/reduce.c \
	plugins/cpu/reference/reference.c plugins/cpu/reference/reference.h \
	plugins/cpu/reference/shared.c
