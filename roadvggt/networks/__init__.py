"""Neural network layers, OmniVGGT, and the files that hold weights and features."""
