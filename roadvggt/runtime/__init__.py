"""What every stage needs from the machine: files that appear whole, and the cache."""
