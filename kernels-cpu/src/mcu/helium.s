@ Macros for Helium.

.cpu cortex-m55

.ifndef pellet_helium_macros
.set pellet_helium_macros, 1

@ Scales four sums, with the scales at `scales`, which are folded for vectors. Uses q2 and q3.
@
@ VRSHL rounds halves up, so 1 is first taken from each negative lane that it will shift.
.macro helium_scale sums, scales, spare
    vld20.32     {q2, q3}, [\scales]
    vld21.32     {q2, q3}, [\scales]!
    vshr.u32     \spare, q3, #8
    vshl.s32     \sums, \sums, \spare
    vqrdmulh.s32 \sums, \sums, q2
    vand         \spare, \sums, q3
    vshr.s32     \spare, \spare, #31
    vadd.i32     \sums, \sums, \spare
    vrshl.s32    \sums, \sums, q3
.endm

.endif
