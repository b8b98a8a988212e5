noinst_PROGRAMS += bench/batcher
bench_batcher_LDADD = core/libmiai.la
