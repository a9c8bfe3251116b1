"""Sphinx's settings for `make docs`. Neither the build nor the site uses the network."""

import inspect
from importlib import import_module
from pathlib import Path

import colorsal

project = "colorsal"
author = "The colorsal developers"
release = colorsal.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "sphinx_gallery.gen_gallery",
]
root_doc = "README"
exclude_patterns = ["docs/examples", "docs/site"]
default_role = "py:obj"
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only: curly quotes would corrupt the strings in docstrings

autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings state the types
autodoc_inherit_docstrings = False
autosummary_generate = False
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "docs/examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "min_reported_time": 3600,  # import and JIT time dominate the examples
    "notebook_extensions": set(),
    "show_signature": False,
    "write_computation_times": False,
}

html_theme = "furo"
html_title = f"colorsal {release}"
html_static_path = ["static"]
html_css_files = ["colorsal.css"]
html_copy_source = False
html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"

_PACKAGE = Path(colorsal.__file__).parent


def _list_public_modules():
    for path in _PACKAGE.glob("**/*.py"):
        parts = path.relative_to(_PACKAGE.parent).with_suffix("").parts
        if "._" not in (name := ".".join(parts).removesuffix(".__init__")):
            yield import_module(name)


def _render_reference_page(module):
    """Return reStructuredText for `__all__`, or by default for the names that `module` defines."""
    defined_names = [
        n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
    ]
    names = sorted(
        name for name in getattr(module, "__all__", defined_names) if not name.startswith("_")
    )
    functions = [name for name in names if inspect.isfunction(getattr(module, name))]
    classes = [name for name in names if inspect.isclass(getattr(module, name))]
    title = "colorsal (top level)" if module is colorsal else module.__name__
    parts = [f"{title}\n{'=' * len(title)}", f".. automodule:: {module.__name__}"]
    if len(members := functions + classes) > 1:
        parts.append(".. autosummary::\n   :signatures: none\n\n   " + "\n   ".join(members))
    parts += [f".. autofunction:: {name}" for name in functions]
    parts += [f".. autoclass:: {name}\n   :members:" for name in classes]
    if module.__name__ == "colorsal.data":
        parts += [f".. autodata:: {n}\n   :no-value:" for n in vars(module) if n.isupper()]
    if module.__name__ == "colorsal.methods":
        parts.append(".. autodata:: METHODS\n   :no-value:")
        parts += [f"``{name}``\n   {method.summary}" for name, method in module.METHODS.items()]
    return "\n\n".join(parts) + "\n"


def _write_reference(app):
    """Write a reference page for each public module, and an index."""
    directory = Path(app.srcdir, "reference")
    directory.mkdir(exist_ok=True)
    modules = sorted(_list_public_modules(), key=lambda module: module.__name__)
    for module in modules:
        (directory / f"{module.__name__}.rst").write_text(_render_reference_page(module), "utf-8")
    names = "".join(f"   {module.__name__}\n" for module in modules)
    (directory / "index.rst").write_text(
        "API reference\n=============\n\n"
        "Most programs need only the five functions in :mod:`colorsal`.\n\n"
        f".. autosummary::\n\n{names}\n.. toctree::\n   :hidden:\n\n{names}",
        "utf-8",
    )


def _skip_fields(app, object_type, name, member, skip, options):
    """Skip named tuple fields, which the Attributes section documents."""
    return (member.__doc__ or "").startswith("Alias for field") or None


def _hide_private_fields(app, object_type, name, member, options, signature, return_annotation):
    """Hide the signature of a result type that has private fields."""
    return ("", None) if object_type == "class" and ", _" in (signature or "") else None


def setup(app):
    app.connect("autodoc-process-signature", _hide_private_fields)
    app.connect("builder-inited", _write_reference)
    app.connect("autodoc-skip-member", _skip_fields)
