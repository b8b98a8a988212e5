noinst_PROGRAMS += bench/batcher
bench_batcher_LDADD = core/libmiai.la

# By name: the whole folder would take the build folder's objects into the archive too.
EXTRA_DIST += bench/README.md bench/peak.c bench/requirements.txt
EXTRA_DIST += bench/chart.py bench/common.py bench/compare.py bench/contenders.py bench/judges.py bench/measure.py
EXTRA_DIST += bench/page.py bench/performance.py bench/python_call.py bench/results.py bench/runtimes.py
EXTRA_DIST += bench/lengths.py bench/scaling.py bench/startup.py
EXTRA_DIST += bench/chart.py bench/common.py bench/compare.py bench/contenders.py bench/engines.py bench/judges.py
EXTRA_DIST += bench/measure.py bench/page.py bench/performance.py bench/results.py bench/runtimes.py bench/scaling.py
EXTRA_DIST += bench/startup.py
