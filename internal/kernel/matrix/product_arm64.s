#include "textflag.h"

// Each kernel works on 64 bytes of each of its rows at a time. Strides and the width are in bytes.
//
// R0 out, R1 a, R2 b, R3 start, R4 outStride, R5 aRowStride, R6 aColumnStride, R7 bStride, R8 depth, R9 width.
// R10 to R13 walk along the rows of a, and R14 down b. V0 to V15 hold the sums, and V16 to V19 a row of b.

#define ARGUMENTS \
	MOVD out+0(FP), R0; \
	MOVD a+8(FP), R1; \
	MOVD b+16(FP), R2; \
	MOVD start+24(FP), R3; \
	MOVD outStride+32(FP), R4; \
	MOVD aRowStride+40(FP), R5; \
	MOVD aColumnStride+48(FP), R6; \
	MOVD bStride+56(FP), R7; \
	MOVD depth+64(FP), R8; \
	MOVD width+72(FP), R9

// TERM adds the row of b, times the next factor of one row of a, to that row's sums.
#define TERM(T, row, factor, s0, s1, s2, s3) \
	VLD1R.P (row)(R6), [factor.T]; \
	VFMLA V16.T, factor.T, s0.T; \
	VFMLA V17.T, factor.T, s1.T; \
	VFMLA V18.T, factor.T, s2.T; \
	VFMLA V19.T, factor.T, s3.T

#define NEXT_COLUMNS \
	ADD $64, R0; \
	ADD $64, R2; \
	ADD $64, R3; \
	SUBS $64, R9; \
	BGT columns; \
	RET

#define FOUR_ROWS(T) \
	ARGUMENTS; \
columns: \
	VLD1 (R3), [V0.B16, V1.B16, V2.B16, V3.B16]; \
	VLD1 (R3), [V4.B16, V5.B16, V6.B16, V7.B16]; \
	VLD1 (R3), [V8.B16, V9.B16, V10.B16, V11.B16]; \
	VLD1 (R3), [V12.B16, V13.B16, V14.B16, V15.B16]; \
	MOVD R1, R10; \
	ADD R5, R10, R11; \
	ADD R5, R11, R12; \
	ADD R5, R12, R13; \
	MOVD R2, R14; \
	MOVD R8, R15; \
terms: \
	VLD1.P (R14)(R7), [V16.B16, V17.B16, V18.B16, V19.B16]; \
	TERM(T, R10, V20, V0, V1, V2, V3); \
	TERM(T, R11, V21, V4, V5, V6, V7); \
	TERM(T, R12, V22, V8, V9, V10, V11); \
	TERM(T, R13, V23, V12, V13, V14, V15); \
	SUBS $1, R15; \
	BGT terms; \
	MOVD R0, R14; \
	VST1.P [V0.B16, V1.B16, V2.B16, V3.B16], (R14)(R4); \
	VST1.P [V4.B16, V5.B16, V6.B16, V7.B16], (R14)(R4); \
	VST1.P [V8.B16, V9.B16, V10.B16, V11.B16], (R14)(R4); \
	VST1 [V12.B16, V13.B16, V14.B16, V15.B16], (R14); \
	NEXT_COLUMNS

#define ONE_ROW(T) \
	ARGUMENTS; \
columns: \
	VLD1 (R3), [V0.B16, V1.B16, V2.B16, V3.B16]; \
	MOVD R1, R10; \
	MOVD R2, R14; \
	MOVD R8, R15; \
terms: \
	VLD1.P (R14)(R7), [V16.B16, V17.B16, V18.B16, V19.B16]; \
	TERM(T, R10, V20, V0, V1, V2, V3); \
	SUBS $1, R15; \
	BGT terms; \
	VST1 [V0.B16, V1.B16, V2.B16, V3.B16], (R0); \
	NEXT_COLUMNS

TEXT ·multiply4F32(SB), NOSPLIT, $0-80
	FOUR_ROWS(S4)

TEXT ·multiply1F32(SB), NOSPLIT, $0-80
	ONE_ROW(S4)

TEXT ·multiply4F64(SB), NOSPLIT, $0-80
	FOUR_ROWS(D2)

TEXT ·multiply1F64(SB), NOSPLIT, $0-80
	ONE_ROW(D2)
