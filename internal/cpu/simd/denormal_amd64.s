//go:build !purego

#include "textflag.h"

TEXT ·floatState(SB), NOSPLIT, $8-8
	STMXCSR (SP)
	MOVL    (SP), AX
	MOVQ    AX, ret+0(FP)
	RET

TEXT ·setFloatState(SB), NOSPLIT, $8-8
	MOVQ    s+0(FP), AX
	MOVL    AX, (SP)
	LDMXCSR (SP)
	RET
