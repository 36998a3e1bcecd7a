"""Model files written field by field, for the cases that no exporter would write."""
