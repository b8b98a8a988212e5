noinst_PROGRAMS += bench/batcher
bench_batcher_LDADD = core/libmiai.la

# By name: the whole folder would take the build folder's objects into the archive too.
EXTRA_DIST += bench/README.md bench/peak.c bench/requirements.txt
EXTRA_DIST += bench/chart.py bench/cold_start.py bench/common.py bench/compare.py bench/contenders.py bench/engines.py
EXTRA_DIST += bench/judges.py bench/lengths.py bench/measure.py bench/page.py bench/performance.py bench/python_call.py
EXTRA_DIST += bench/reproducible.py bench/results.py bench/runtimes.py bench/scaling.py bench/startup.py
