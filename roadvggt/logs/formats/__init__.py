"""One file for each log format, with helpers named after it. docs/development.md shows how to add one."""
