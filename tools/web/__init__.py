"""The WebAssembly build: its server and its race."""
