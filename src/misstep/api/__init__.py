"""The Python API. It mirrors the commands, and calls what they call."""
