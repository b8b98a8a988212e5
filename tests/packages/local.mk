# scripts/test-packages builds this against the installed packages. This copy is for the linters.
check_PROGRAMS += tests/packages/run_model
tests_packages_run_model_LDADD = core/libmiai.la
EXTRA_DIST += tests/packages/install-and-run
