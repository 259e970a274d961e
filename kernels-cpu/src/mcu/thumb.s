@ Macros for every file of Thumb assembly. Several files may be assembled as one.

.ifndef pellet_thumb_macros
.set pellet_thumb_macros, 1

@ Starts a function in a section of its own, which the linker drops unless it is used.
.macro pellet_function name
    .pushsection .text.\name, "ax", %progbits
    .p2align 2
    .global \name
    .hidden \name
    .type \name, %function
    .thumb_func
\name:
.endm

.macro pellet_end name
    .size \name, . - \name
    .popsection
.endm

.endif
