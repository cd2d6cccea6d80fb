"""What every stage needs from the machine. `context.Runtime` holds it, and is passed in."""
