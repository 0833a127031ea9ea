"""Where the judging is done: in this process, in others, on Ray, or in a batch."""
