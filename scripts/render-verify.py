#!/usr/bin/env python3
"""Run render-verify from a checkout."""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))

from render_verify.cli.verify import main

if __name__ == "__main__":
    sys.exit(main())
