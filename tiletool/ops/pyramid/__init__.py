"""A tensor and its reduced levels, cut into chunks."""
