"""A scan and its reader's decisions, in the formats of other systems."""
