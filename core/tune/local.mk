core_libcore_la_SOURCES += core/tune/crash_journal.c core/tune/crash_journal.h
core_libcore_la_SOURCES += core/tune/in_model.c core/tune/in_model.h
core_libcore_la_SOURCES += core/tune/moves.c core/tune/moves.h
core_libcore_la_SOURCES += core/tune/race.c core/tune/race.h
core_libcore_la_SOURCES += core/tune/save.c core/tune/save.h
core_libcore_la_SOURCES += core/tune/search.c core/tune/search.h
core_libcore_la_SOURCES += core/tune/survey.c core/tune/survey.h
core_libcore_la_SOURCES += core/tune/tune.c
