core_libcore_la_SOURCES += core/runtime/config.h
core_libcore_la_SOURCES += core/runtime/model.h
core_libcore_la_SOURCES += core/runtime/plugin.h
core_libcore_la_SOURCES += core/runtime/pool.h
