/* Template: one query's share of `attend`, bit for bit, with keys or columns in the lanes in place of queries. */

/* The scores are masked, each line is one float, and `spare` has room for the values' columns in whole vectors. */
static void attend_alone(const key_block *block, const block_of_rows *values, float *spare) {
    float highest = reduce_row(REDUCE_MAX, block->scores, block->count);
    float maximum = highest > *block->maxima ? highest : *block->maxima;
    vec rescale = vec_splat(*block->maxima - maximum);
    *block->maxima = maximum;
    exps_of_scores(&rescale, 1);
    EACH_VECTOR(block->count, {
        vec x = load_some(block->scores + at, lanes, maximum) - maximum;
        exps_of_scores(&x, 1);
        store_some(block->scores + at, lanes, x);
    });
    float total = 0;
    for (size_t key = 0; key < block->count; key++) {
        total += block->scores[key];
    }
    *block->totals = vec_fma(vec_splat(*block->totals), rescale, vec_splat(total))[0];
    weigh_rows(values, block->scores, spare);
    EACH_VECTOR(block->value_size, {
        vec earlier = load_some(block->weighted + at, lanes, 0.0F);
        store_some(block->weighted + at, lanes, vec_fma(earlier, rescale, vec_load(spare + at)));
    });
}
