"""Labels decided from above, where views can be pooled and heights and true sizes are known."""
