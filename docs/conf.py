"""Sphinx's settings. The pages are Markdown, so that they also read well on GitHub."""

import importlib.metadata

from pygments.lexers.special import TextLexer
from sphinx import addnodes

project = html_title = "kernelabi"
release = importlib.metadata.version("kernelabi")

extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
smartquotes = False
default_role = "code"

autodoc_default_options = {"members": True, "undoc-members": True, "no-value": True}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # The types that users get are those of the stubs, not of the sources.
toc_object_entries = False

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = html_show_sphinx = False

# How programs spell the names of each public module. The classes that they only receive, such as
# a timer, are in private modules and get no prefix.
SUBMODULES = "atomic", "block", "driver", "math", "random", "warp"
PREFIXES = {f"kernelabi.{name}": f"ka.{name}." for name in SUBMODULES}
PREFIXES |= {"kernelabi": "ka.", "kernelabi.guard": "ka."}
PREFIXES |= {"kernelabi.cupy": "kernelabi.cupy.", "typelayout": "typelayout."}


def spell_as_programs_do(app, domain, kind, content):
    for signature in content.parent.findall(addnodes.desc_signature):
        for prefix in list(signature.findall(addnodes.desc_addname)):
            spelt = PREFIXES.get(signature["module"], "")
            prefix.replace_self(addnodes.desc_addname(spelt, spelt))


def setup(app):
    app.add_lexer("output", TextLexer)  # What a page's Python prints, which the tests check.
    app.connect("object-description-transform", spell_as_programs_do)
