"""Lets the package be imported from the root of a clone, however it was installed.

There `exporters/` and `analysis/` lie beside this folder; in a wheel they are inside it.
"""

import os
import sys

_here = os.path.dirname(__file__)
if not os.path.isdir(os.path.join(_here, "exporters")):
    sys.modules["otelvoice"].__path__.append(os.path.dirname(_here))
