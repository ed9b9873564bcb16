"""`Eliza`: the 1966 chat program, with its rules shown."""
