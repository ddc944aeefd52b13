"""Tables and trees that the commands write."""
