"""Markings, kerbs and notes as vectors: proposing them from a map, editing them, and keeping the edits.

`feature` is the vocabulary, `extract` makes the proposals, and `annotations` is where all editing starts.
"""
