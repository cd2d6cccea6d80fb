"""Where points on the ground come from. Each source follows `protocol.GroundSource`."""
