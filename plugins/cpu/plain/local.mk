noinst_LTLIBRARIES += plugins/cpu/plain/libplain.la
plugins_cpu_plain_libplain_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_cpu_plain_libplain_la_CFLAGS = $(AM_CFLAGS) -ftree-vectorize
plugins_cpu_plain_libplain_la_LIBADD = -lm
plugins_cpu_plain_libplain_la_SOURCES = plugins/cpu/plain/plain.c plugins/cpu/plain/plain.h \
	plugins/cpu/plain/elementwise.c plugins/cpu/plain/elementwise.h \
	plugins/cpu/plain/movement.c plugins/cpu/plain/movement.h plugins/cpu/plain/scalar.h \
	plugins/cpu/plain/values.c plugins/cpu/plain/values.h plugins/cpu/plain/walk.c plugins/cpu/plain/walk.h
