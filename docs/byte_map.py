"""Prints the README's picture: `python docs/byte_map.py > docs/byte_map.svg`.

It is the HTML that a notebook shows for the demo's refusal, in a frame of SVG, since GitHub drops
the styles of HTML in a page.
"""

from pathlib import Path

import numpy as np

import kernelabi as ka
import typelayout

FRAME = """\
<svg xmlns="http://www.w3.org/2000/svg" width="760" height="344" viewBox="0 0 760 344">
<rect width="760" height="344" rx="6" fill="#fff"/>
<foreignObject x="12" y="12" width="748" height="332">
<div xmlns="http://www.w3.org/1999/xhtml" style="color:#1b1f24;font:13px/20px sans-serif">
{}
</div>
</foreignObject>
</svg>"""

host = np.dtype([("position", "f4", 3), ("velocity", "f4", 4), ("bounces", "i4")], align=True)
device = ka.Module.load(Path(__file__).parents[1] / "examples/particles.cu").layout("Particle")
print(FRAME.format(typelayout.compare(host, device)._repr_html_().replace("<br>", "<br/>")))
