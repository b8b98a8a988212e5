#include "core/conform/forms.h"

/* clang-format off */
static const char *const unary_forms[] = {
    "scalar", "7", "64", "1031", "67@edges", "+0x3", "+1", "+3", "+4", "+8", "+15", "+16", "+17", "+33", "+2x5x9x9",
    "+3x8x19x19", "+70001", NULL,
};

static const char *const cast_forms[] = {
    "7", "259", "67@edges", "+scalar", "+2x5x9x9", NULL,
};

static const char *const binary_forms[] = {
    "scalar,scalar", "7,7", "64,64", "1031,1031", "64x64@edges,64x64@edges", "64x1@edges,c1x64@edges", "3x1x17,5x1",
    "131,cscalar", "+0x3,3", "+1,1", "+3,3", "+8,8", "+15,15", "+16,16", "+17,17", "+33,c33", "+c33,33", "+scalar,67",
    "+67,scalar", "+cscalar,67", "+5x33,33", "+5x1,5x33", "+1x7x9x9,c7x1x1", "+3x16x9x9,3x1x9x9", "+3x5x13x13,3x5x1x1",
    "+2x1x2x1x3x1x2x1,1x2x1x3x1x2x1x3", "+70001,70001", "+67@edges,cscalar", "+scalar,67@edges", NULL,
};

static const char *const where_forms[] = {
    "scalar,scalar,scalar", "7,7,7", "64,64,64", "1031,1031,1031", "64x64@edges,64x64@edges,64x64@edges",
    "3x1x1,5x1,17", "+0x3,3,3", "+15,15,15", "+16,16,16", "+17,17,17", "+c33,33,33", "+67,cscalar,cscalar",
    "+scalar,67,c67", "+3x1x9x9,3x5x9x9,cscalar", "+70001,70001,70001", NULL,
};

static const char *const reduction_forms[] = {
    "scalar", "131", "5x67,axes=1", "33x19,axes=0,keepdims=0", "3x5x9x9,axes=2:3", "3x0,axes=1",
    "64x3@specials,axes=-1", "2x3x4x5,axes=0:2", "+0x3,axes=1", "+0", "+4x1x5,axes=1", "+6x3,axes=1", "+6x15,axes=1",
    "+6x16,axes=1", "+6x17,axes=1,keepdims=0", "+3x257,axes=1", "+7x16,axes=0", "+3x17x33,axes=1",
    "+1x16x19x19,axes=2:3,keepdims=0", "+2x7x13x13,axes=1", "+9x40@specials,axes=1", "+9x40@specials,axes=0",
    "+5x33@negative,axes=1", "+5x33@positive,axes=1", "+2x361@large,axes=1", "+4099", "+300x300,axes=1",
    "+2x2x2x2x2x2x2x3,axes=1:4:7", "+2x513x17,axes=1", NULL,
};

static const char *const reshape_forms[] = {
    "2x3x4@edges,shape=4:-1", "1x1,shape=1", "+scalar,shape=1:1", "+0x3,shape=3:0,allowzero=1", "+2x5x9x9,shape=0:0:81",
    "+3x81x16,shape=3:9:9:16", NULL,
};

static const char *const transpose_forms[] = {
    "7x9@edges", "33x65", "2x5x9x9,perm=0:2:3:1", "2x3x4x5,perm=0:2:1:3", "+0x3", "+scalar", "+1x17", "+8x8", "+16x16",
    "+15x17", "+130x67", "+1x19x19x16,perm=0:3:1:2", "+3x81x33,perm=0:2:1", "+3x4x5,perm=2:0:1",
    "+2x3x2x1x2x3x2x2,perm=7:2:0:5:3:1:6:4", NULL,
};

static const char *const expand_forms[] = {
    "scalar,shape=3:5", "67x1@edges,shape=1:17", "1x33,shape=5:1", "+1,shape=0:3", "+3x1x5,shape=2:1:4:1",
    "+2x7x1x1,shape=2:7:9:9", "+1,shape=1031", NULL,
};

static const char *const slice_forms[] = {
    "67@edges,starts=1,ends=66", "5x33,starts=-1,ends=-100,axes=1,steps=-1",
    "4x9x10,starts=1:2:0,ends=3:100:-1,steps=1:3:2", "+5x7,starts=3,ends=3", "+3x16x9x9,starts=5,ends=12,axes=1",
    "+3x8x9x9,starts=1:1,ends=-1:-1,axes=2:3", "+3x33,starts=2,ends=3", "+9x17,starts=100:-2,ends=0:1,steps=-4:-3",
    "+1x81x96,starts=32,ends=64,axes=-1", "+1031,starts=-1000,ends=2000,steps=7", NULL,
};

static const char *const concat_forms[] = {
    "67@edges,5,axis=0", "3x5,3x1,c3x17,axis=1", "2x3x4,2x0x4,2x5x4,axis=1", "+0x3,0x3,axis=0", "+4x4,axis=0",
    "+c1x16,3x16,axis=0", "+1x5x9x9,1x16x9x9,axis=1", "+3x7x9x9,3x2x9x9,axis=-3", "+2x3x9x4,2x3x9x5,axis=3",
    "+2x1,2x2,2x3,2x1,2x2,2x3,2x1,2x2,2x3,2x1,2x2,2x3,axis=1", NULL,
};

static const char *const gather_forms[] = {
    "67@edges,131", "9x17,2x3@i64", "c9x5,131@wild", "3x9x5,c7@wild@i64,axis=1", "+9x4,scalar", "+9x4,0", "+0x4,5@wild",
    "+3x33,17,axis=-1", "+c256,3x81@u8", "+200x3,131@wild@i8", "+9x3,131@wild@u8", "+9x3,131@wild@i16",
    "+9x3,131@wild@u16", "+9x3,131@wild@u32", "+9x3,131@wild@i64", "+9x3,131@wild@u64", "+c1083,3x361",
    "+2x16x9x9,c5,axis=1", NULL,
};

static const char *const matmul_forms[] = {
    "5x7,7x3", "17x33,c33x19", "2x3x5x9,3x9x4", "3x0,0x4", "+0x4,4x3", "+1x1,1x1", "+33,33", "+33,c33x17", "+5x33,33",
    "+1x96,c96x3", "+c7x9,9x33", "+c5x9,3x9x17", "+4x8,c8x8", "+6x16,16x16", "+15x15,15x15", "+16x16,c16x16",
    "+31x33,c33x47", "+32x32,32x32", "+63x65,65x63", "+64x64,c64x64", "+65x63,c63x65", "+129x130,c130x131",
    "+3x1031,c1031x5", "+7x1,1x67", "+3x81x32,c32x48", "+2x1x5x7,1x3x7x4", "+2x4x81x8,2x4x8x81",
    "+2x16500,c16500x3", NULL,
};

static const char *const conv_forms[] = {
    "2x3x5x6,4x3x3x2,4", "1x5x9x9,c7x5x3x3,c7,pads=1:1:1:1", "2x6x7x7,c6x1x3x3,group=6,pads=1:1:1:1",
    "+0x3x5x5,c4x3x3x3", "+2x0x5x5,c4x0x3x3,c4", "+1x1x1x1,c1x1x1x1", "+1x16x9x9,c16x16x3x3,pads=1:1:1:1",
    "+3x17x9x9,c15x17x3x3,c15,pads=1:1:1:1", "+1x32x13x13,c33x32x3x3,pads=1:1:1:1",
    "+2x15x13x13,c17x15x3x3,c17,pads=1:1:1:1", "+1x22x19x19,c32x22x3x3,c32,pads=1:1:1:1",
    "+2x33x19x19,c31x33x3x3,pads=1:1:1:1", "+1x64x9x9,c65x64x3x3,pads=1:1:1:1", "+9x16x6x7,c16x16x3x3,c16,pads=1:1:1:1",
    "+2x16x8x8,16x16x3x3,16,pads=1:1:1:1", "+2x16x1x1,c16x16x3x3,pads=1:1:1:1", "+1x16x2x23,c16x16x3x3,pads=1:1:1:1",
    "+2x16x10x11,c16x16x3x3", "+1x16x9x9,c16x16x3x3,pads=2:0:1:2", "+c2x3x9x9,5x3x3x3,pads=1:1:1:1",
    "+1x22x19x19,c16x22x5x5,pads=2:2:2:2", "+2x3x9x9,c5x3x5x5,c5,pads=2:2:2:2",
    "+1x3x21x20,c8x3x7x7,strides=2:2,pads=3:3:3:3", "+1x32x19x19,c2x32x1x1", "+3x17x9x9,c33x17x1x1,c33",
    "+2x16x9x9,16x16x1x1", "+2x8x9x9,c8x8x1x1,strides=2:2", "+1x4x5x5,c3x4x1x1,c3,pads=1:1:1:1",
    "+2x16x13x12,c17x16x3x3,strides=2:1,pads=1:1:1:1", "+2x16x9x9,c16x16x3x3,dilations=2:2,pads=2:2:2:2",
    "+1x3x11x13,c4x3x2x3,strides=3:2,dilations=1:3,pads=0:1:2:3", "+2x5x9x9,c6x5x1x7,pads=0:3:0:3",
    "+2x5x9x9,c6x5x7x1,pads=3:0:3:0", "+2x5x4x3,c6x5x4x3,c6", "+2x6x9x9,c9x2x3x3,c9,group=3,pads=1:1:1:1",
    "+1x32x9x9,c32x16x3x3,group=2,pads=1:1:1:1", "+1x33x13x13,c33x1x3x3,c33,group=33,pads=1:1:1:1",
    "+2x16x9x9,16x1x5x5,group=16,strides=2:2,pads=2:2:2:2", "+2x4x9x9,c8x1x3x3,c8,group=4,dilations=2:1",
    "+2x17x1x67,c19x17x1x3,c19,pads=0:1:0:1", "+1x32x1x301,c16x32x1x11,dilations=1:3,pads=0:30:0:0",
    "+1x49x14x9,c97x49x3x3,c97,pads=1:1:1:1", "+1x8x6x7@specials,c8x8x3x3,pads=1:1:1:1",
    "+1x16x1x40@specials,c16x16x1x7,pads=0:3:0:3", "+1x16x45x1,c17x16x5x1,c17", NULL,
};

/* The sums of the last forms leave f32's whole numbers, and then wrap. */
static const char *const matmul_integer_forms[] = {
    "5x7,7x3,scalar,scalar", "17x33,c33x19@i8,scalar,c19@i8", "13x70,c70x131@u8,13x1,131@u8", "3x0,0x4,scalar,4",
    "0x4,4x3,scalar,scalar", "33,33,scalar,1", "33,c33x17,cscalar,cscalar", "2x3x5x9,9,2x1x5x1,scalar",
    "2x1x5x7,1x3x7x4@i8,2x1x5x1,3x1x4@i8", "c5x9,3x9x17,c5x1,3x1x1", "3x81x32,c32x48@i8,3x1x1,cscalar@i8@0",
    "7x1,1x67,7x1,67", "129x130,c130x113@i8,scalar,c113@i8", "2x9,c9x1100,scalar,c1100",
    "7x64@edges,c64x64@i8@edges,cscalar@0,cscalar@i8@0", "3x1031@127,c1031x5@i8@-128,cscalar@128,scalar@i8@127",
    "1x40001@127,40001x2@i8@-128,scalar@128,cscalar@i8@127", "1x40001@255,c40001x2@u8@255,scalar@0,scalar@u8@0", NULL,
};

/* Each type of weights with few rows and with many, in blocks that suit integer dot products and in others. */
static const char *const matmul_compressed_forms[] = {
    "7,c7x3@f16", "2x3x33,c67x33@bf16,transposed=1", "23x530,c530x70@f16", "3x0,c0x4@f16", "0x4,c4x3@bf16",
    "5x9,9x4@bf16", "3x40,c40x19@i8,c1x19,c1x1", "13x136,c136x65@u8,c5x65,c5x1,block_size=32",
    "2x40,19x20@u8,19x3,19x3,transposed=1,bits=4,block_size=16",
    "9x40,c19x20@u8,c19x3,c19x3,transposed=1,bits=4,block_size=16",
    "1x200,c130x100@u8,c130x4,c1x1@8,transposed=1,bits=4,block_size=64",
    "2x19x160,c33x40@u8,c33x5,c33x5,transposed=1,bits=2,block_size=32", "4x130,c9x130@i8,c9x1,c9x1,transposed=1", NULL,
};

static const char *const conv_integer_forms[] = {
    "2x3x5x6,4x3x3x2,scalar,4", "1x5x9x9,c7x5x3x3@i8,scalar,c7@i8,pads=1:1:1:1", "0x3x5x5,c4x3x3x3,scalar,scalar",
    "2x0x5x5,c4x0x3x3,scalar,c4", "2x33x13x13,c65x33x3x3@u8,cscalar,cscalar@u8,pads=2:0:1:2",
    "3x17x9x9,c33x17x1x1@i8,scalar,c1@i8", "1x4x5x5,c3x4x1x1,scalar,c3,pads=1:1:1:1",
    "2x8x9x9,c8x4x1x1,scalar,c8,group=2", "1x3x11x13,c4x3x2x3,scalar,c4,strides=3:2,dilations=1:3,pads=0:1:2:3",
    "2x6x9x9,c9x2x3x3@i8,scalar,9@i8,group=3,pads=1:1:1:1",
    "1x35x13x13,c35x1x3x3@i8,scalar,c35@i8,group=35,pads=1:1:1:1",
    "2x16x9x9,16x1x5x5@u8,cscalar,scalar@u8,group=16,strides=2:2,dilations=1:2,pads=2:2:2:2",
    "1x32x21x23,c35x32x3x3@i8,scalar,cscalar@i8@0,pads=1:1:1:1", "1x1x3x401,c17x1x3x3,scalar,cscalar,pads=1:1:1:1",
    "2x4x9x9,c8x1x3x3,scalar,c8,group=4,dilations=2:1", "1x4100x3x3@255,c2x4100x3x3@u8@255,scalar@0,scalar@u8@0", NULL,
};

#define POOL_FORMS \
    "2x3x8x8,kernel_shape=2:2,strides=2:2", "1x5x9x9@negative,kernel_shape=3:3,pads=1:1:1:1", \
    "2x2x7x9@specials,kernel_shape=2:3", "+0x3x4x4,kernel_shape=2:2", "+1x1x1x1,kernel_shape=1:1", \
    "+3x17x9x9,kernel_shape=9:9", "+1x16x19x19,kernel_shape=3:3,strides=2:2,pads=1:1:1:1", \
    "+2x3x8x7,kernel_shape=3:2,strides=2:2,ceil_mode=1", \
    "+1x2x6x6,kernel_shape=3:3,strides=2:2,pads=1:1:1:1,ceil_mode=1", \
    "+1x3x9x11,kernel_shape=2:3,strides=1:2,dilations=3:2,pads=0:2:1:1", \
    "+1x2x2x2,kernel_shape=2:2,dilations=3:3,pads=1:1:1:1"

static const char *const max_pool_forms[] = {POOL_FORMS, NULL};

static const char *const average_pool_forms[] = {
    POOL_FORMS, "+2x3x9x9,kernel_shape=3:3,pads=1:1:1:1,count_include_pad=1",
    "+1x2x6x7,kernel_shape=3:3,strides=2:2,pads=1:0:1:1,ceil_mode=1,count_include_pad=1",
    "+1x2x26x42,kernel_shape=25:41", "+1x2x3x515,kernel_shape=2:513", NULL,
};

static const char *const softmax_forms[] = {
    "3x7", "2x67", "2x5x9,axis=1", "40x5@specials", "3x33@large", "+0x3", "+3x0", "+4x1", "+3x15", "+3x16", "+3x17",
    "+1x362", "+2x1031", "+17x33,axis=0", "+5x33@hide", "+5x33@blind", "+2x3x9x9,axis=1", "+2x4x17x81", NULL,
};

static const char *const batch_norm_forms[] = {
    "2x5x3x3,c5,c5,c5,c5", "3x17,17,17,17,17,epsilon=1e-1", "+0x3x2x2,c3,c3,c3,c3", "+1x16x19x19,c16,c16,c16,c16",
    "+3x33x9x9,c33,c33,c33,c33", "+2x7x9x9,7,c7,7,c7", "+2x4x11,c4,c4,c4,c4", NULL,
};

static const char *const layer_norm_forms[] = {
    "3x7,c7,c7", "2x5x67,67", "2x3x5,3x5,3x5,axis=1,epsilon=1e-1", "+0x4,c4", "+3x1,c1,c1", "+3x15,c15,c15",
    "+3x16,c16", "+3x17,c17,17", "+1x81x96,c96,c96", "+2x1031,c1031,c1031", "+3x33@offset,c33", "+3x33@large,c33",
    "+3x33@0,c33,c33", "+2x5x9x9,c5x9x9,axis=1", NULL,
};

static const char *const rms_norm_forms[] = {
    "3x7,c7", "2x5x67,67", "2x3x5,3x5,axis=1,epsilon=1e-1", "+0x4,c4", "+3x1,c1", "+3x15,c15", "+3x16,c16", "+3x17,c17",
    "+1x81x96,c96", "+2x1031,c1031", "+3x33@large,c33", "+3x33@0,c33", "+2x5x9x9,c5x9x9,axis=1", NULL,
};

static const char *const rotary_forms[] = {
    "2x5x12,c1x5x3,c1x5x3,num_heads=2", "2x5x12,2x5x3,2x5x3,num_heads=2,interleaved=1", "+0x5x4,1x5x2,1x5x2",
    "+1x1x2,1x1x1,1x1x1", "+1x81x96,c1x81x16,c1x81x16,num_heads=3",
    "+3x81x64,c1x81x16,c1x81x16,num_heads=2,interleaved=1", "+3x7x34,3x7x17,3x7x17",
    "+2x7x34,1x7x17,1x7x17,interleaved=1", NULL,
};

static const char *const attention_forms[] = {
    "2x5x8,2x7x8,2x7x6,q_num_heads=2,kv_num_heads=2", "2x9x16,2x9x8,2x9x8,2x1x9x9@blind,q_num_heads=4,kv_num_heads=2",
    "1x3x4,1x0x4,1x0x4,q_num_heads=1,kv_num_heads=1", "+0x3x4,0x3x4,0x3x4,q_num_heads=1,kv_num_heads=1",
    "+1x1x1,1x1x1,1x1x1,q_num_heads=1,kv_num_heads=1",
    "+1x15x16,1x17x16,1x17x16,q_num_heads=1,kv_num_heads=1,scale=5e-1",
    "+2x16x30,2x16x10,2x16x17,q_num_heads=3,kv_num_heads=1", "+1x81x96,1x81x96,1x81x96,q_num_heads=3,kv_num_heads=3",
    "+3x81x32,3x81x32,3x81x32,3x1x1x81,q_num_heads=2,kv_num_heads=2",
    "+1x361x32,1x361x32,1x361x32,1x1x1x361,q_num_heads=1,kv_num_heads=1",
    "+2x33x16,2x65x16,2x65x16,c1x2x33x65@plain,q_num_heads=2,kv_num_heads=2",
    "+2x7x16,2x33x16,2x33x16,2x1x1x33@blind,q_num_heads=2,kv_num_heads=2",
    "+2x49x38,2x70x19,2x70x9,2x1x49x70@blind,q_num_heads=2,kv_num_heads=1",
    "+2x7x8,2x9x8,2x9x8,2x2x7x1,q_num_heads=2,kv_num_heads=2",
    "+2x1x128,c2x130x64,c2x130x64,q_num_heads=2,kv_num_heads=1",
    "+1x5x8,1x131x8,1x131x8,1x1x5x131@large,q_num_heads=1,kv_num_heads=1",
    "+1x5x4,1x4161x4,1x4161x4,q_num_heads=1,kv_num_heads=1", "+1x5x515,1x9x515,1x9x4,q_num_heads=1,kv_num_heads=1",
    NULL,
};

static const char *const lstm_forms[] = {
    "5x2x1x12,c2@5,c1x12x3,2x2x1x3", "6x3x2x68,3,2x68x17,2x3x2x17,2x51,direction=bidirectional",
    "+0x2x1x12,2,c1x12x3,2x2x1x3", "+3x0x1x12,0,c1x12x3,2x0x1x3", "+1x1x1x4,1@1,c1x4x1,c2x1x1x1",
    "+4x9x1x64,9@wild@i64,c1x64x16,2x9x1x16,direction=reverse,clip=5e-1,input_forget=1",
    "+7x1x1x532,c1@6,c1x532x133,2x1x1x133,c1x399", "+3x41x2x132,41,c2x132x33,2x41x2x33,direction=bidirectional",
    "+3x2x1x20,2@3,c1x20x5,2x2x1x5,f=HardSigmoid,f_alpha=2e-1,f_beta=5e-1,g=Softsign,h=Elu,h_alpha=2", NULL,
};

static const char *const gru_forms[] = {
    "5x2x1x9,c2@5,c1x9x3,1x2x1x3", "6x3x2x51,3,2x51x17,1x3x2x17,2x17,direction=bidirectional,linear_before_reset=1",
    "+0x2x1x9,2,c1x9x3,1x2x1x3", "+4x9x1x48,9@wild@u8,c1x48x16,1x9x1x16,c1x16,direction=reverse,clip=5e-1",
    "+7x2x1x459,2,c1x459x153,1x2x1x153,linear_before_reset=1",
    "+3x2x2x459,c2@3,c2x459x153,1x2x2x153,direction=bidirectional",
    "+3x2x1x15,2@3,c1x15x5,1x2x1x5,f=ScaledTanh,f_alpha=5e-1,f_beta=2,g=Softplus", NULL,
};

static const char *const rnn_forms[] = {
    "5x2x1x3,c2@5,c1x3x3,1x2x1x3", "6x3x2x17,3,2x17x17,1x3x2x17,direction=bidirectional,f=Relu",
    "+3x1x1x515,1@3,c1x515x515,1x1x1x515,direction=reverse", "+3x2x1x5,2@3,c1x5x5,1x2x1x5,f=LeakyRelu,f_alpha=1e-1",
    "+3x2x1x5,2@3,c1x5x5,1x2x1x5,f=Affine,f_alpha=5e-1,f_beta=1,clip=1",
    "+3x2x1x5,2@3,c1x5x5,1x2x1x5,f=ThresholdedRelu", NULL,
};

static const char *const cumulative_sum_forms[] = {
    "7", "3x67,axis=1", "33x5", "9x4@specials,axis=-1", "+1", "+0x3,axis=1", "+3x0,axis=1", "+2x32,axis=1",
    "+2x3x65x4,axis=2", "+2x1025,axis=1", "+70001", NULL,
};

static const char *const arg_sort_forms[] = {
    "7", "3x67,descending=1", "131@edges", "131@edges,descending=1", "33x5,axis=0", "+1", "+0x3", "+3x0", "+5x2",
    "+2x64", "+2x3x65x4,axis=2,descending=1", "+3x40@specials", "+2x33@5,descending=1", "+4099", NULL,
};

static const char *const scatter_forms[] = {
    "9,5,5", "3x9,3x17@i64,3x17,axis=1,reduction=add", "9x5,7x5@wild,7x5,reduction=mul",
    "67@specials,131,131@specials,reduction=min", "67@specials,131,131@specials,reduction=max", "+1,1,1",
    "+9x4,0x4,0x4", "+0x4,5x4@wild,5x4", "+3x0,2x0,2x0", "+c33,131,c131", "+2x3x9x4,c2x3x5x4,2x3x5x4,axis=-2",
    "+200,131@wild@i8,131", "+9,131@wild@u8,131", "+9,131@wild@i16,131", "+9,131@wild@u16,131", "+9,131@wild@u32,131",
    "+9,131@wild@i64,131", "+9,131@wild@u64,131", "+361,4099,4099,reduction=add", NULL,
};

static const char *const dft_forms[] = {
    "3x16x2", "2x20x1,onesided=1", "2x3x15x1", "67x2", "+0x4x1", "+3x1x1", "+3x2x1", "+5x12x1", "+7x9x2,onesided=1",
    "+3x400x1,onesided=1", "+2x134x1,onesided=1", "+2x1024x2", "+1x1155x1,onesided=1", "+2x521x2", "+1x1042x1",
    "3x20x1,c20,onesided=1", "+2x9x2,9", "+2x600x1,c600", "+5x32x2,c32", "+5x33x1,33", NULL,
};

static const char *const determinant_forms[] = {
    "2x2", "5x3x3", "2x3x6x6", "+0x3x3", "+2x0x0", "+3x1x1", "+2x4x4@3", "+3x9x9@unit", NULL,
};

static const char *const roi_align_forms[] = {
    "2x3x5x6,7,7x4,kernel_shape=2:3,sampling_ratio=2", "2x3x5x6,7,7x4,kernel_shape=2:2",
    "2x3x5x6,7@i64,7x4,kernel_shape=3:2,pooling=max", "1x2x6x5,7,7x4,kernel_shape=2:2,pooling=max_pixel",
    "+1x3x4x4,0,0x4,kernel_shape=2:2", "+1x1x1x1,3,3x4@positive,kernel_shape=1:1,sampling_ratio=1",
    "+3x17x4x7,9@wild,9x4@positive,kernel_shape=2:2,sampling_ratio=3,pooling=max",
    "+1x259x3x3,c2,c2x4@positive,kernel_shape=2:1,sampling_ratio=2", "+2x2x0x3,2,2x4,kernel_shape=2:2,sampling_ratio=1",
    NULL,
};

static const char *const run_seed_forms[] = {"", NULL};

static const char *const planning_forms[] = {
    "scalar", "2x0x3", "67@edges", NULL,
};

static const char *const range_forms[] = {
    "cscalar@2,cscalar@19,cscalar@3", "scalar@5,scalar@-6,scalar@-2", "+cscalar@3,cscalar@3,cscalar@1", NULL,
};

static const char *const if_forms[] = {"cscalar,2x3,5", NULL};
/* clang-format on */

static const char *const no_forms[] = {NULL};

static const char *const *const own_forms[OP_CAPACITY] = {
    [MIAI_OP_RESHAPE] = reshape_forms,
    [MIAI_OP_TRANSPOSE] = transpose_forms,
    [MIAI_OP_EXPAND] = expand_forms,
    [MIAI_OP_SLICE] = slice_forms,
    [MIAI_OP_CONCAT] = concat_forms,
    [MIAI_OP_GATHER] = gather_forms,
    [MIAI_OP_MATMUL] = matmul_forms,
    [MIAI_OP_CONV] = conv_forms,
    [MIAI_OP_MATMUL_INTEGER] = matmul_integer_forms,
    [MIAI_OP_MATMUL_COMPRESSED] = matmul_compressed_forms,
    [MIAI_OP_CONV_INTEGER] = conv_integer_forms,
    [MIAI_OP_MAX_POOL] = max_pool_forms,
    [MIAI_OP_AVERAGE_POOL] = average_pool_forms,
    [MIAI_OP_SOFTMAX] = softmax_forms,
    [MIAI_OP_BATCH_NORMALIZATION] = batch_norm_forms,
    [MIAI_OP_LAYER_NORMALIZATION] = layer_norm_forms,
    [MIAI_OP_RMS_NORMALIZATION] = rms_norm_forms,
    [MIAI_OP_ROTARY_EMBEDDING] = rotary_forms,
    [MIAI_OP_ATTENTION] = attention_forms,
    [MIAI_OP_LSTM] = lstm_forms,
    [MIAI_OP_GRU] = gru_forms,
    [MIAI_OP_RNN] = rnn_forms,
    [MIAI_OP_CUM_SUM] = cumulative_sum_forms,
    [MIAI_OP_ARG_SORT] = arg_sort_forms,
    [MIAI_OP_SCATTER_ELEMENTS] = scatter_forms,
    [MIAI_OP_IDENTITY] = planning_forms,
    [MIAI_OP_SHAPE] = planning_forms,
    [MIAI_OP_RANGE] = range_forms,
    [MIAI_OP_IF] = if_forms,
    [MIAI_OP_RUN_SEED] = run_seed_forms,
    [MIAI_OP_DFT] = dft_forms,
    [MIAI_OP_DET] = determinant_forms,
    [MIAI_OP_ROI_ALIGN] = roi_align_forms,
};

const char *const *forms_of(miai_op op) {
    if (own_forms[op]) {
        return own_forms[op];
    }
    switch (op_spec_of(op)->family) {
    case MIAI_FAMILY_UNARY:
        return unary_forms;
    case MIAI_FAMILY_BINARY:
    case MIAI_FAMILY_COMPARISON:
        return binary_forms;
    case MIAI_FAMILY_SELECT:
        return where_forms;
    case MIAI_FAMILY_CAST:
        return cast_forms;
    case MIAI_FAMILY_REDUCTION:
        return reduction_forms;
    default:
        return no_forms;
    }
}
