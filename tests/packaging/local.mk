# scripts/test-packages builds this against the installed packages. This copy is for the linters.
check_PROGRAMS += tests/packaging/run_model
tests_packaging_run_model_LDADD = core/libmiai.la
EXTRA_DIST += tests/packaging/install-and-run
