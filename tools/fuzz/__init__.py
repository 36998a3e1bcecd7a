"""Coverage-guided fuzzing of every parser; tests/fuzz has the fuzzer itself."""
