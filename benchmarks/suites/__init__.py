"""One module a suite. Each has `cases(data)`, which yields `Case` objects."""
