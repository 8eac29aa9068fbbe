"""What the papers prove: their constants, and which runs their theorems cover."""
