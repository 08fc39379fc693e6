"""The papers' experiments: grids of training and evaluation."""
