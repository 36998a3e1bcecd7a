ENTRY(reset)

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) } > CODE
  .ARM.exidx : { *(.ARM.exidx*) } > CODE
  .rodata : { *(.rodata*) . = ALIGN(8); } > CONSTANTS
  .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > CONSTANTS
  data_image = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; } > RAM AT > RAM
  end = .; /* The heap, which only printf uses. */
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
