core_libcore_la_SOURCES += core/config/config.c core/config/config.h
core_libcore_la_SOURCES += core/config/file.c core/config/file.h
core_libcore_la_SOURCES += core/config/keys.c core/config/keys.h
core_libcore_la_SOURCES += core/config/paths.c core/config/paths.h
