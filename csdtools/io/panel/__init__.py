"""Reference panels in the .csdp format."""
