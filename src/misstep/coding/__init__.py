"""What a coding agent did, whatever its tools are called, and the checks over that account."""
