#!/usr/bin/env python3
"""Starts the ffk program that the package holds. Importing the package would load PyTorch."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

package = find_spec("ffk")
if package is None or package.origin is None:
    sys.exit(f"ffk: {sys.executable} does not have the package")
for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored_by_python, signal.SIG_DFL)
os.execv(Path(package.origin).parent / "bin/ffk", ["ffk", *sys.argv[1:]])
