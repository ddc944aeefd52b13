"""The commands: options in, one library call, summary out."""
