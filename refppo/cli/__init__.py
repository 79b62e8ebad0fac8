"""The command line: it parses, calls and prints. A command returns its result, and prints only progress."""
