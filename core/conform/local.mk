core_libcore_la_SOURCES += core/conform/cases.c core/conform/cases.h
core_libcore_la_SOURCES += core/conform/chains.c core/conform/chains.h
core_libcore_la_SOURCES += core/conform/conform.c
core_libcore_la_SOURCES += core/conform/fill.c core/conform/fill.h
core_libcore_la_SOURCES += core/conform/forms.c core/conform/forms.h
core_libcore_la_SOURCES += core/conform/recipe.c core/conform/recipe.h
core_libcore_la_SOURCES += core/conform/tolerance.c core/conform/tolerance.h
