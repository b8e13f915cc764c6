"""What a fit minimises. `definition` is the door, and every built-in risk comes through it."""
