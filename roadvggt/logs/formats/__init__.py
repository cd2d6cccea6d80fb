"""One file for each log format, with what several of them share."""
