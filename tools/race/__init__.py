"""sprat against other runtimes, each in its own process and with its best form of the same network."""
