#include "core/conform/chains.h"

#include "core/graph/ops.h"

#define F32 TYPE_BIT(MIAI_F32)

/* N is the batch, C and M count channels, S is a board's side, T its area, and A an activation. */
static const char *const boards[] = {
    "N=1,C=16,M=16,S=9,T=81,A=Relu",   "N=3,C=5,M=7,S=9,T=81,A=Relu",
    "N=2,C=17,M=33,S=13,T=169,A=Mish", "N=1,C=32,M=24,S=19,T=361,A=Mish",
    "N=2,C=16,M=19,S=19,T=361,A=Relu", "N=4,C=24,M=32,S=7,T=49,A=Silu",
    "N=1,C=3,M=2,S=2,T=4,A=Gelu",      NULL,
};

/* T counts tokens. */
static const char *const rows[] = {
    "N=1,T=1,C=96,M=3,A=Relu", "N=3,T=1,C=33,M=17,A=Mish",     "N=1,T=81,C=32,M=64,A=Gelu", "N=2,T=19,C=17,M=47,A=Silu",
    "N=2,T=5,C=7,M=16,A=Tanh", "N=1,T=64,C=64,M=65,A=Sigmoid", "N=4,T=81,C=16,M=32,A=Relu", NULL,
};

/* Q and K count heads, which are 2 * P wide; C and V are all the query heads and all the key heads together. */
static const char *const heads[] = {
    "N=1,T=81,Q=2,K=2,P=16,C=64,V=64,I=1",
    "N=3,T=49,Q=4,K=2,P=4,C=32,V=16,I=0",
    "N=2,T=17,Q=3,K=1,P=3,C=18,V=6,I=1",
    NULL,
};

/* T counts squares, and R the rows of the table. */
static const char *const hashes[] = {"N=1,T=361,R=1083", "N=5,T=64,R=832", "N=67,T=9,R=27", NULL};

#define PLANES "%Nx%Cx%Sx%S"
#define MASK "%Nx1x%Sx%S@mask"
#define SAME "pads=1:1:1:1"

const chain chains[] = {
    {"conv-activation", F32, boards, "Conv " PLANES " c%Mx%Cx3x3 " SAME "; %A $"},
    {"conv-bias-activation-mask", F32, boards, "Conv " PLANES " c%Mx%Cx3x3 " SAME "; Add $ c%Mx1x1; %A $; Mul $ " MASK},
    {"conv-norm-activation-conv", F32, boards,
     "Conv " PLANES " c%Mx%Cx1x1 c%M; BatchNormalization $ c%M c%M c%M c%M; %A $; Conv $ c%Cx%Mx3x3 " SAME},
    {"conv-with-two-users", F32, boards, "!Conv " PLANES " c%Mx%Cx3x3 c%M " SAME "; %A $"},
    {"residual-block", F32, boards,
     "Identity " PLANES "; Conv $ c%Mx%Cx3x3 c%M " SAME "; %A $; Conv $ c%Cx%Mx3x3 " SAME "; Add $ $1; %A $"},
    {"residual-with-two-users", F32, boards,
     "Conv " PLANES " c%Mx%Cx3x3 " SAME "; Add %Nx%Mx%Sx%S $; Mul $ c%Mx1x1; Add $ c%Mx1x1; %A $; Mul $ " MASK ";"
     "Conv $ c%Mx%Mx3x3 " SAME "; Add $2 $"},
    {"scale-shift-activation", F32, boards, "Mul " PLANES " c1x%Cx1x1; Add $ c1x%Cx1x1; %A $; Mul $ " MASK},
    {"pooled-bias", F32, boards,
     "Identity " PLANES "; Conv $ c%Mx%Cx3x3 " SAME "; Conv $1 c%Cx%Cx3x3 c%C " SAME "; %A $;"
     "ReduceMean $ axes=2:3 keepdims=0; MatMul $ c%Cx%M; Reshape $ shape=%N:%M:1:1; Add $2 $; %A $"},
    {"global-pooling", F32, boards,
     "Identity " MASK "; %A " PLANES "; Mul $ $1; ReduceSum $ axes=2:3 keepdims=0; ReduceSum $1 axes=2:3 keepdims=0;"
     "Add $ cscalar@1; Div $4 $; Sqrt $6; Sub $ cscalar@14; Div $ cscalar@10; Mul $7 $;"
     "Sub $1 cscalar@1; Add $3 $; ReduceMax $ axes=2:3 keepdims=0; Concat $7 $11 $ axis=1"},
    {"squeeze-excite", F32, boards,
     "Conv " PLANES " c%Mx%Cx1x1; ReduceMean $ axes=2:3; Conv $ c%Cx%Mx1x1 c%C; %A $; Conv $ c%Mx%Cx1x1; Sigmoid $;"
     "Mul $1 $"},
    {"inverted-residual", F32, boards,
     "Identity " PLANES "; Conv $ c%Mx%Cx1x1 c%M; Add $ cscalar@3; Relu $; Min $ cscalar@6; Mul $2 $; Div $ cscalar@6;"
     "Conv $ c%Mx1x5x5 c%M group=%M pads=2:2:2:2; %A $; ReduceMean $ axes=2:3; Sigmoid $; Mul $9 $;"
     "Conv $ c%Cx%Mx1x1 c%C; Add $1 $"},
    {"joined-branches", F32, boards,
     "Identity " PLANES "; Conv $ c%Mx%Cx1x3 pads=0:1:0:1; Mul $ cscalar@0.2; Max $ $2;"
     "Conv $1 c%Cx1x3x3 group=%C " SAME ";"
     "Concat $4 $ axis=1; ReduceMax $ axes=1; Conv $ c2x1x7x7 c2 pads=3:3:3:3; %A $"},
    {"planes-to-tokens-and-back", F32, boards,
     "Conv " PLANES " c%Mx%Cx1x1; Reshape $ shape=%N:%M:%T; Transpose $ perm=0:2:1; MatMul $ c%Mx%M; %A $;"
     "Transpose $ perm=0:2:1; Reshape $ shape=%N:%M:%S:%S; Add $1 $; Conv $ c%Cx%Mx3x3 " SAME},
    {"policy-head", F32, boards,
     "Conv " PLANES " c2x%Cx1x1; Slice $ starts=1 ends=2 axes=1; Reshape $ shape=%N:%T; !Concat $ %Nx1 axis=1;"
     "Softmax $"},
    {"matmul-bias-activation", F32, rows, "MatMul %Nx%Tx%C c%Cx%M; Add $ c%M; %A $"},
    {"matmul-residual-norm", F32, rows,
     "MatMul %Nx%Tx%C c%Cx%M; Add c%M $; !Add $ %Nx%Tx%M; LayerNormalization $ c%M c%M; %A $"},
    {"swiglu", F32, rows,
     "Identity %Nx%Tx%C; RMSNormalization $ c%C; MatMul $ c%Cx%M; Silu $; MatMul $2 c%Cx%M; Mul $4 $;"
     "MatMul $ c%Mx%C; Mul $ %Nx%Tx1@mask; Add $1 $"},
    {"elementwise-run", F32, rows,
     "Sub c%C %Nx%Tx%C; !Mul $ $; Add $ %Nx1x1@positive; Sqrt $; Div $1 $; %A $; Where %Tx1 $ $1; Max $ cscalar"},
    {"attention-block", F32, heads,
     "Identity %Nx%Tx%C; Identity c1x%Tx%P@unit; Identity c1x%Tx%P@unit; RMSNormalization $1 c%C@unit;"
     "MatMul $4 c%Cx%C; RotaryEmbedding $ $2 $3 num_heads=%Q interleaved=%I;"
     "MatMul $4 c%Cx%V; RotaryEmbedding $ $2 $3 num_heads=%K interleaved=%I; MatMul $4 c%Cx%V;"
     "Attention $6 $8 $ %Nx1x1x%T q_num_heads=%Q kv_num_heads=%K; MatMul $ c%Cx%C; Add $1 $"},
    {"requantised-matmul", TYPE_BIT(MIAI_U8) | TYPE_BIT(MIAI_I8), rows,
     "MatMulInteger %Nx%Tx%C c%Cx%M@i8 cscalar@3 cscalar@i8@0; Add $ c%M@i32@70; Cast $ to=f32; Div $ cscalar@f32@512;"
     "Round $; Add $ cscalar@f32@9; Cast $ to=u8"},
    {"bytes-through-floats", TYPE_BIT(MIAI_U8) | TYPE_BIT(MIAI_I8), rows,
     "Cast %Nx%Tx%C to=f32; Sub $ cscalar@f32@5; Cast %Nx1x%C to=f32; Add $2 $; !Div $ cscalar@f32@2; Round $;"
     "Cast $ to=i8"},
    {"gather-xor", TYPE_BIT(MIAI_U32) | TYPE_BIT(MIAI_I64) | TYPE_BIT(MIAI_U64), hashes,
     "Gather c%R %Nx%T; ReduceXor $ axes=1 keepdims=0; BitwiseXor $ %N"},
    {"bitboard-run", TYPE_BIT(MIAI_U8) | TYPE_BIT(MIAI_I16) | TYPE_BIT(MIAI_U64), hashes,
     "Identity %Nx%T; ShiftLeft $ cscalar@1; ShiftRight $1 cscalar@7; BitwiseOr $2 $; BitwiseNot $1;"
     "!BitwiseAnd $4 $; CountOnes $; ReduceSum $ axes=1"},
    {0},
};
