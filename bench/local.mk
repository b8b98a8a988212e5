noinst_PROGRAMS += bench/batcher
bench_batcher_LDADD = core/libmiai.la

# By name: the whole folder would take the build folder's objects into the archive too.
EXTRA_DIST += bench/README.md bench/requirements.txt bench/peak.c
EXTRA_DIST += bench/common.py bench/compare.py bench/contenders.py bench/judges.py bench/page.py
EXTRA_DIST += bench/performance.py bench/runtimes.py bench/scaling.py bench/startup.py
