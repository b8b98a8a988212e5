noinst_LTLIBRARIES += plugins/cpu/scalar/libscalar.la
plugins_cpu_scalar_libscalar_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_cpu_scalar_libscalar_la_CFLAGS = $(AM_CFLAGS) -ftree-vectorize
plugins_cpu_scalar_libscalar_la_LIBADD = plugins/common/libmath64.la -lm
plugins_cpu_scalar_libscalar_la_SOURCES = \
	plugins/cpu/scalar/definitions.h \
	plugins/cpu/scalar/determinant.c plugins/cpu/scalar/determinant.h \
	plugins/cpu/scalar/elementwise.c plugins/cpu/scalar/elementwise.h \
	plugins/cpu/scalar/fourier.c plugins/cpu/scalar/fourier.h \
	plugins/cpu/scalar/fourier_f32.c plugins/cpu/scalar/fourier_f64.c \
	plugins/cpu/scalar/fourier_passes.h plugins/cpu/scalar/fourier_plan.h \
	plugins/cpu/scalar/movement.c plugins/cpu/scalar/movement.h \
	plugins/cpu/scalar/regions.h plugins/cpu/scalar/regions_template.h \
	plugins/cpu/scalar/regions_f32.c plugins/cpu/scalar/regions_f64.c \
	plugins/cpu/scalar/scalar.c plugins/cpu/scalar/scalar.h \
	plugins/cpu/scalar/sums.c plugins/cpu/scalar/sums.h \
	plugins/cpu/scalar/threefry.h \
	plugins/cpu/scalar/values.c plugins/cpu/scalar/values.h \
	plugins/cpu/scalar/walk.c plugins/cpu/scalar/walk.h
