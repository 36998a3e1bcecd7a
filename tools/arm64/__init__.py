"""Stand-ins for timing on Arm hardware: instruction counts under QEMU, and pipeline models."""
