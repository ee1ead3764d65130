"""Readers that turn users' files and public benchmarks into the same few records."""
