core_libcore_la_SOURCES += core/passes/lower.h
core_libcore_la_SOURCES += core/passes/lower.c core/passes/lower_rules.h core/passes/lower_attention.c
core_libcore_la_SOURCES += core/passes/lower_elementwise.c core/passes/lower_normalize.c core/passes/lower_window.c
