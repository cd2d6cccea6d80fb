"""The vocabulary that every other package shares: classes, poses, cameras, Gaussians, settings and errors."""
