"""The size of one population through time, from its frequency spectrum, its pairs' times and its linkage."""
