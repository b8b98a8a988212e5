# tests/unit: C tests with Check, in one program. The other folders: pytest, with NumPy as the oracle.
# LeakSanitizer guesses the extent of a loaded driver's thread-local storage, and at some addresses crashes on its guess.
AM_TESTS_ENVIRONMENT = export MIAI_BUILD_DIR='$(abs_top_builddir)' MIAI_SOURCE_DIR='$(abs_top_srcdir)' \
	MIAI_PLUGIN_PATH='$(abs_top_builddir)/plugins/.libs' MIAI_SANITIZERS='$(MIAI_SANITIZERS)' PYTHON='$(PYTHON)' \
	ASAN_OPTIONS="intercept_tls_get_addr=0:handle_sigill=1:$$ASAN_OPTIONS";
TESTS += tests/run-unit tests/run-pytest
EXTRA_DIST += tests/run-unit tests/run-pytest tests/pytest.ini tests/requirements.txt tests/helpers tests/programs
EXTRA_DIST += tests/applications tests/nvidia-requirements.txt
EXTRA_DIST += tests/ops tests/onnx tests/backends tests/command tests/library tests/packaging tests/docs
EXTRA_DIST += tests/onnxruntime tests/reproducible

clean-local:
	rm -rf test-cache tests/unit/plugins

if HAVE_CHECK
check_PROGRAMS += tests/unit/unit
endif
tests_unit_unit_CPPFLAGS = $(CORE_CPPFLAGS) $(CHECK_CFLAGS)
tests_unit_unit_LDADD = core/libcore.la $(CHECK_LIBS)
tests_unit_unit_SOURCES = tests/unit/main.c tests/unit/unit.h
tests_unit_unit_SOURCES += tests/unit/test_compare.c
tests_unit_unit_SOURCES += tests/unit/test_sample.c
tests_unit_unit_SOURCES += tests/unit/test_optional_inputs.c
tests_unit_unit_SOURCES += tests/unit/test_formats.c
tests_unit_unit_SOURCES += tests/unit/allocations.c tests/unit/allocations.h tests/unit/fixtures.c tests/unit/fixtures.h
tests_unit_unit_SOURCES += tests/unit/test_backends.c tests/unit/test_memory.c tests/unit/test_run.c

# -rpath makes libtool build a real module, though it is never installed.
check_LTLIBRARIES += tests/emulators/faulty/miai-faulty.la
tests_emulators_faulty_miai_faulty_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
tests_emulators_faulty_miai_faulty_la_LDFLAGS = $(PLUGIN_LDFLAGS) -rpath $(plugindir)
tests_emulators_faulty_miai_faulty_la_LIBADD = plugins/cpu/reference/libreference.la
tests_emulators_faulty_miai_faulty_la_SOURCES = tests/emulators/faulty/faulty.c tests/emulators/faulty/faults.c tests/emulators/faulty/faults.h
tests_unit_unit_SOURCES += tests/unit/test_cancel.c tests/unit/test_outputs.c tests/unit/test_session.c
tests_unit_unit_SOURCES += tests/unit/test_device_search.c
tests_unit_unit_SOURCES += tests/unit/test_values.c
tests_unit_unit_SOURCES += tests/unit/test_expected.c
check_LTLIBRARIES += tests/emulators/tunable/miai-tunable.la
tests_emulators_tunable_miai_tunable_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
tests_emulators_tunable_miai_tunable_la_LDFLAGS = $(PLUGIN_LDFLAGS) -rpath $(plugindir)
tests_emulators_tunable_miai_tunable_la_LIBADD = plugins/cpu/reference/libreference.la
tests_emulators_tunable_miai_tunable_la_SOURCES = tests/emulators/tunable/tunable.c
tests_unit_unit_SOURCES += tests/unit/mock_device.c tests/unit/mock_device.h tests/unit/test_batcher.c
tests_unit_unit_SOURCES += tests/unit/test_threads.c
tests_unit_unit_SOURCES += tests/unit/test_lengths.c

# tests/library/test_starve.py drives it.
check_PROGRAMS += tests/unit/starve/starve
tests_unit_starve_starve_CPPFLAGS = $(CORE_CPPFLAGS)
tests_unit_starve_starve_LDADD = core/libcore.la
tests_unit_starve_starve_SOURCES = tests/unit/starve/starve.c tests/unit/starve/steps.c tests/unit/starve/steps.h
tests_unit_starve_starve_SOURCES += tests/unit/allocations.c tests/unit/allocations.h
tests_unit_unit_SOURCES += tests/unit/test_prepare.c
tests_unit_unit_SOURCES += tests/unit/test_stages.c
tests_unit_unit_SOURCES += tests/unit/test_quota.c
