"""The work of a run as plain functions, with no scheduler."""
