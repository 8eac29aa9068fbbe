"""The numbers that a method reads: those that the user passes, and those of the problem."""
