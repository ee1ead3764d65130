"""Sampling frames from video files and folders of images."""
