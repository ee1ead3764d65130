"""Object detectors: each frame's best boxes, with names and features."""
