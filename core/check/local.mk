core_libcore_la_SOURCES += core/check/check.c core/check/compare.c core/check/compare.h
core_libcore_la_SOURCES += core/check/sample.c
core_libcore_la_SOURCES += core/check/rig.c
core_libcore_la_SOURCES += core/check/rig.h
