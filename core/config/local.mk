core_libcore_la_SOURCES += core/config/config.c core/config/config.h
core_libcore_la_SOURCES += core/config/keys.c core/config/keys.h
