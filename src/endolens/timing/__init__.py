"""What measuring speed needs: inputs of any length, the decoder's own rate, and the results."""
