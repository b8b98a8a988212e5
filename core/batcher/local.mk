core_libcore_la_SOURCES += core/batcher/batcher.c
core_libcore_la_SOURCES += core/batcher/lane.c core/batcher/lane.h
core_libcore_la_SOURCES += core/batcher/queue.c core/batcher/queue.h
core_libcore_la_SOURCES += core/batcher/request.c core/batcher/request.h
