"""The `livlr` command: parses, calls, prints."""
