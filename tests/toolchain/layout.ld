/* Suits both Cortex-M boards, and a RISC-V process. Nothing copies .data on a Cortex-M. */
ENTRY(reset)
SECTIONS {
    . = DEFINED(vectors) ? 0 : 0x10000;
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.srodata*) }
    . = 0x20000000;
    .data : { *(.data*) *(.sdata*) }
    .bss : { *(.bss*) *(.sbss*) *(COMMON) }
    end = .;
    /DISCARD/ : { *(.eh_frame*) }
}
