"""The saved map and its queries. Nothing here knows how a map is made."""
