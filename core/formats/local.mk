core_libcore_la_SOURCES += core/formats/manifest.h
core_libcore_la_SOURCES += core/formats/network.h
