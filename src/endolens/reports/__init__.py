"""Pages and other formats for people and for other systems."""
