"""The statistical machinery that several methods share."""
