/* Tests local memory across a barrier, float16 loads, fma, exp and integer arithmetic. */
KERNEL_HEAD {
    LOCAL_ARRAY float values[GROUP_X];
    const uint i = GLOBAL_X;
    values[LOCAL_ID(0)] = load_given(i);
    BARRIER();
    const float mirrored = values[GROUP_X - 1 - LOCAL_ID(0)];
    const uint whole = popcount(i * 0x9e3779b1U) + DIVIDE(i, three);
    store_answer(i, fma(mirrored, load_halves(i), exp(mirrored)) + (float)whole);
}
