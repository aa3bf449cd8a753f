//go:build !purego

#include "textflag.h"

TEXT ·floatState(SB), NOSPLIT, $0-8
	MOVD FPCR, R0
	MOVD R0, ret+0(FP)
	RET

TEXT ·setFloatState(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	MOVD R0, FPCR
	RET
