core_libcore_la_SOURCES += core/report/backends.c
core_libcore_la_SOURCES += core/report/common.c core/report/common.h
core_libcore_la_SOURCES += core/report/fingerprint.c
core_libcore_la_SOURCES += core/report/model.c
core_libcore_la_SOURCES += core/report/ops.c
core_libcore_la_SOURCES += core/report/plan.c
core_libcore_la_SOURCES += core/report/version.c
