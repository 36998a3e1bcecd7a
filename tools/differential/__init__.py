"""Seeded random models, run by sprat and by their own runtime. docs/development.md explains the method."""
