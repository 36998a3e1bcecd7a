"""Development tools: exporting test models, and racing sprat against other runtimes."""
