# What is installed besides the library, its headers, the plugins and the command. See docs/packaging.md.

# Automake installs a folder with "exec" in its name along with the other files that depend on the architecture.
pluginexecdir = $(plugindir)
schemadir = $(pkgdatadir)/schemas
bashcompletiondir = $(datadir)/bash-completion/completions

pkgconfig_DATA = miai.pc
nodist_man_MANS = man/miai.1 man/libmiai.3 man/miai-config.5
dist_bashcompletion_DATA = completion/miai

# make fills these in, not configure, so that they agree with the library after `make libdir=...`.
TEMPLATES = miai.pc.in man/miai.1.in man/libmiai.3.in man/miai-config.5.in
EXTRA_DIST += $(TEMPLATES)
CLEANFILES += $(TEMPLATES:.in=)
$(TEMPLATES:.in=): $(TEMPLATES) config.status
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's|@PACKAGE_VERSION[@]|$(PACKAGE_VERSION)|g' \
		-e 's|@prefix[@]|$(prefix)|g' -e 's|@exec_prefix[@]|$(exec_prefix)|g' -e 's|@libdir[@]|$(libdir)|g' \
		-e 's|@includedir[@]|$(includedir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' -e 's|@docdir[@]|$(docdir)|g' \
		-e 's|@plugindir[@]|$(plugindir)|g' -e 's|@schemadir[@]|$(schemadir)|g' $(srcdir)/$@.in >$@.tmp && mv $@.tmp $@

# A link into the source tree would be dead in the installed manual, so it becomes a path.
LINKS_TO_PATHS = s|\[\([^][]*\)\](\.\./\([^)]*\))|\1 (`\2` in the sources)|g

# libtool cannot install under a DESTDIR that has a space, so it is given a link to that folder.
LIBTOOL = $(if $(word 2,$(DESTDIR)),$(SHELL) $(srcdir)/scripts/libtool-destdir "$(DESTDIR)") @LIBTOOL@

install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(schemadir)" "$(DESTDIR)$(docdir)/manual"
	$(INSTALL_DATA) $(srcdir)/schemas/*.json "$(DESTDIR)$(schemadir)"
	$(INSTALL_DATA) $(wildcard $(srcdir)/docs/*.svg $(srcdir)/docs/*.png) "$(DESTDIR)$(docdir)/manual"
	for file in $(srcdir)/docs/*.md; do page="$(DESTDIR)$(docdir)/manual/$${file##*/}"; \
		$(SED) '$(LINKS_TO_PATHS)' $$file >"$$page" && chmod 644 "$$page" || exit; done

# Nothing reads libtool's .la files: pkg-config serves the linker, and plugins are opened by their own names.
install-exec-hook:
	rm -f "$(DESTDIR)$(libdir)/libmiai.la" "$(DESTDIR)$(onnxruntimeexecdir)/libonnxruntime.la"
	for file in $(pluginexec_LTLIBRARIES); do rm -f "$(DESTDIR)$(plugindir)/$${file##*/}"; done

# Without those files, libtool cannot tell what it installed.
uninstall-local:
	for file in $(srcdir)/schemas/*.json; do rm -f "$(DESTDIR)$(schemadir)/$${file##*/}"; done
	for file in $(srcdir)/docs/*; do rm -f "$(DESTDIR)$(docdir)/manual/$${file##*/}"; done
	for file in $(pluginexec_LTLIBRARIES); do rm -f "$(DESTDIR)$(plugindir)/$$(basename $$file .la).so"; done
	for end in so so.0 dylib 0.dylib; do rm -f "$(DESTDIR)$(libdir)/libmiai.$$end"; done
	rm -f "$(DESTDIR)$(libdir)"/libmiai.so.0.* "$(DESTDIR)$(onnxruntimeexecdir)"/libonnxruntime.*
	rm -rf "$(DESTDIR)$(onnxruntimeexecdir)/python"

# A folder stays if it holds another's file, such as a further backend.
uninstall-hook:
	for folder in "$(plugindir)" "$(onnxruntimeexecdir)" "$(pkglibdir)" "$(pkgincludedir)" "$(schemadir)" \
		"$(pkgdatadir)" "$(docdir)/manual" "$(docdir)"; do rmdir "$(DESTDIR)$$folder" 2>/dev/null || :; done
