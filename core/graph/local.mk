core_libcore_la_SOURCES += core/graph/build.h
core_libcore_la_SOURCES += core/graph/dim.h
core_libcore_la_SOURCES += core/graph/graph.h
core_libcore_la_SOURCES += core/graph/ops.h
core_libcore_la_SOURCES += core/graph/tensor.h
