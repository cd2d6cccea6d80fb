"""The stages in order, and a saved map opened for work. `method.py` is the place to start reading."""
