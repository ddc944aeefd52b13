"""What the kernels share: vector types, aligned memory, random draws and the choice of instruction set."""
