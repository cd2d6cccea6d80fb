"""Training the Gaussian head and the built-in segmenter."""
