#!/usr/bin/env python3
"""Run render-audit from a checkout."""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))

from render_verify.cli.audit import main

if __name__ == "__main__":
    sys.exit(main())
