"""Making views of one spot agree in colour.

`observations` gathers what each view saw, `gains` solves for exposure and vignetting, `comparison` holds each view
against the others, and `consensus` turns that into a correction for each view.
"""
