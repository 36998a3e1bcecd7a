/* QEMU's mps3-an547. Its larger SRAM stands in for flash. */
MEMORY {
  CODE (rx) : ORIGIN = 0x00000000, LENGTH = 512K
  CONSTANTS (r) : ORIGIN = 0x21000000, LENGTH = 4M
  RAM (rw) : ORIGIN = 0x01000000, LENGTH = 2M
}
INCLUDE sections.ld
