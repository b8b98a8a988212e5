noinst_LTLIBRARIES += plugins/cpu/reference/libreference.la
plugins_cpu_reference_libreference_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
plugins_cpu_reference_libreference_la_SOURCES = plugins/cpu/reference/reference.h
