"""The one place where input is checked and mended before any method sees it."""
