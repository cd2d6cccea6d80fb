"""Making views of one spot agree in colour.

`observations` gathers what each view saw, `gains` solves for exposure and vignetting, and `headroom` keeps those
from burning the ground out. `comparison` holds each view against the others, and `consensus` turns that, with any
`glare`, into a correction for each view.
"""
