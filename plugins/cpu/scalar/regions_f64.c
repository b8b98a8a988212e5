/* RoiAlign in double. */
#include "cpu/scalar/regions.h"
#include "cpu/scalar/values.h"

#define SUMS_ROWS false
#define load_channels scalar_load_reals
#define store_channels scalar_store_reals

typedef double real;

#include "cpu/scalar/regions_template.h"

const scalar_regions_fn scalar_regions_f64 = pool_regions;
