"""The methods behind the commands. They take and return arrays, and none imports another."""
