"""Cut a genome into overlapping chunks, and carry phase across them."""
