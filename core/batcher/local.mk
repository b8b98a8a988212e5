core_libcore_la_SOURCES += core/batcher/batcher.c core/batcher/batcher.h
core_libcore_la_SOURCES += core/batcher/lane.c
core_libcore_la_SOURCES += core/batcher/request.c
