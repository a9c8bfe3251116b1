# The documentation site.

SITE := build/docs
SPHINX ?= $(BIN)/sphinx-build

.PHONY: docs

# The pages are copied with their relative paths, so that the same links work here and on GitHub.
docs: | $(UV)
	$(SYNC) --group docs
	rm -rf $(SITE)
	mkdir -p $(SITE)/source
	cp -R CHANGELOG.md CITATION.cff CONTRIBUTING.md LICENSE docs $(SITE)/source
	cat README.md docs/site/contents.md > $(SITE)/source/README.md
	$(SPHINX) --quiet --fail-on-warning --conf-dir docs/site --doctree-dir $(SITE)/doctrees \
		$(SITE)/source $(SITE)/html
	cp $(SITE)/html/README.html $(SITE)/html/index.html
	@echo "Open $(SITE)/html/index.html"
