"""A guard inside an agent framework. `GuardedAgent` and `GuardedToolNode` are public."""
