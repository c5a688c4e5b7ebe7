#!/usr/bin/env python3
"""Run render-compare from a checkout. Metric scripts load this file for its PNG functions."""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))

from render_verify.cli.compare import main
from render_verify.formats import read_png
from render_verify.png.files import write_png

__all__ = ["read_png", "write_png"]

if __name__ == "__main__":
    sys.exit(main())
