noinst_PROGRAMS += examples/minimal examples/connect4/show
examples_minimal_LDADD = core/libmiai.la
examples_connect4_show_LDADD = core/libmiai.la

EXTRA_DIST += examples/connect4/README.md examples/connect4/connect4.json examples/connect4/connect4.safetensors \
	examples/connect4/game.py examples/connect4/network.py examples/connect4/train.py
EXTRA_DIST += examples/zobrist/README.md examples/zobrist/zobrist.py examples/zobrist/chess.json examples/zobrist/go.json
EXTRA_DIST += examples/zobrist/chess_keys.safetensors examples/zobrist/go_keys.safetensors
