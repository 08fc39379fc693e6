"""From files and devices to frames."""
