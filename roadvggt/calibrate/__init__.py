"""The few numbers for each frame that make a drive's sensors agree."""
