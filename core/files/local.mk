core_libcore_la_SOURCES += core/files/convert.c
core_libcore_la_SOURCES += core/files/outputs.c
core_libcore_la_SOURCES += core/files/tensors.c
