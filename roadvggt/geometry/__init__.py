"""Where the ground is, and what each photo shows of it."""
