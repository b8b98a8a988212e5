/* RoiAlign in float32, as docs/arithmetic.md defines it. */
#include "cpu/scalar/regions.h"
#include "cpu/scalar/values.h"

#include <string.h>

#define SUMS_ROWS true /* each row of samples has a sum of its own, so that a large bin does not drift */

typedef float real;

static void load_channels(float *values, scalar_source images, int64_t first, int64_t step, size_t count) {
    const float *from = (const float *)images.data + first;
    if (step == 1) {
        memcpy(values, from, count * sizeof *values);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = from[(int64_t)i * step];
    }
}

static void store_channels(void *output, miai_dtype dtype, size_t first, const float *values, size_t count) {
    (void)dtype;
    memcpy((float *)output + first, values, count * sizeof *values);
}

#include "cpu/scalar/regions_template.h"

const scalar_regions_fn scalar_regions_f32 = pool_regions;
