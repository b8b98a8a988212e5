# Builds and installs the backend with nothing but an installed miai.
NAME = example
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O3 -Wall -Wextra
plugindir = $(shell $(PKG_CONFIG) --variable=plugindir miai)

# A plugin needs miai's headers, and does not link to its library.
miai-$(NAME).so: $(NAME).c
	$(CC) -std=c11 -shared -fPIC -fvisibility=hidden $(shell $(PKG_CONFIG) --cflags miai) $(CPPFLAGS) $(CFLAGS) \
		$(LDFLAGS) -o $@ $< -lm

install: miai-$(NAME).so
	$(PKG_CONFIG) --print-errors --exists miai
	install -d "$(DESTDIR)$(plugindir)"
	install -m 644 $< "$(DESTDIR)$(plugindir)"

clean:
	rm -f miai-$(NAME).so

.PHONY: install clean
