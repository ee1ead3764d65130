"""The one kind of error that is shown to users without a traceback."""


class LivlrError(Exception):
    """Something the user can mend. The message names the file, row or setting, and the remedy."""
