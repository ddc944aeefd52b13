"""The positional Burrows-Wheeler transform, and the choice of donors that it allows."""
