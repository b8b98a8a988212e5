noinst_PROGRAMS += examples/minimal examples/connect4/show
examples_minimal_LDADD = core/libmiai.la
examples_connect4_show_LDADD = core/libmiai.la
examples_connect4_show_SOURCES = examples/connect4/show.c examples/connect4/game.c examples/connect4/game.h
noinst_PROGRAMS += examples/connect4/search
examples_connect4_search_LDADD = core/libmiai.la -lm
examples_connect4_search_SOURCES = examples/connect4/search.c examples/connect4/game.c examples/connect4/game.h

EXTRA_DIST += examples/connect4/README.md examples/connect4/connect4.json examples/connect4/connect4.safetensors \
	examples/connect4/game.py examples/connect4/network.py examples/connect4/train.py
EXTRA_DIST += examples/zobrist/README.md examples/zobrist/zobrist.py examples/zobrist/chess.json examples/zobrist/go.json
EXTRA_DIST += examples/zobrist/chess_keys.safetensors examples/zobrist/go_keys.safetensors

# Users build the example backend with its own Makefile. This copy is for the linters and the sanitizers.
check_LTLIBRARIES += examples/backend/miai-example.la
examples_backend_miai_example_la_LDFLAGS = $(PLUGIN_LDFLAGS) -rpath $(plugindir)
examples_backend_miai_example_la_LIBADD = -lm
examples_backend_miai_example_la_SOURCES = examples/backend/example.c
EXTRA_DIST += examples/backend/Makefile examples/backend/README.md
