core_libcore_la_SOURCES += core/passes/lower.h
