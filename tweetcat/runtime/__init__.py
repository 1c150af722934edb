"""Process plumbing: the clock, threads, signals, sockets, SQLite files and terminal output."""
