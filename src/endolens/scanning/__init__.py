"""From frames to findings and their files."""
