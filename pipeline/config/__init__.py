"""One typed tree of settings, and the presets that fill it."""

from pathlib import Path

DEFAULT_STORE, DEFAULT_OUT = Path("livlr-store"), Path("livlr-run")
