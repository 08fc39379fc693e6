"""The values that cross the layers, and the errors."""
