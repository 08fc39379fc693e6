"""Model folders, and running them on frames."""
