#include "cpu/scalar/determinant.h"

#include "cpu/scalar/values.h"

#include <math.h>

static size_t side_of(const miai_node *node) {
    return (size_t)node->inputs[0]->shape[node->rank];
}

size_t scalar_determinant_scratch_bytes(const miai_node *node) {
    return side_of(node) * side_of(node) * sizeof(double);
}

/* Swaps the row with the largest element of a column onto the diagonal, and returns the factor on the determinant. */
static double choose_pivot(double *matrix, size_t side, size_t column) {
    size_t best = column;
    for (size_t row = column + 1; row < side; row++) {
        best = fabs(matrix[row * side + column]) > fabs(matrix[best * side + column]) ? row : best;
    }
    for (size_t i = column; i < side; i++) {
        double kept = matrix[column * side + i];
        matrix[column * side + i] = matrix[best * side + i];
        matrix[best * side + i] = kept;
    }
    return best == column ? 1 : -1;
}

static void subtract_multiple(double *restrict row, const double *restrict top, double factor, size_t count) {
    for (size_t i = 0; i < count; i++) {
        row[i] -= factor * top[i];
    }
}

/* The exponent is kept apart, so that only the whole product can overflow. A zero pivot does not end the search for
 * NaN. */
static double eliminate(double *matrix, size_t side) {
    double product = 1;
    int exponent = 0;
    for (size_t column = 0; column < side; column++) {
        double sign = choose_pivot(matrix, side, column);
        const double *top = matrix + column * side + column;
        for (size_t row = column + 1; row < side; row++) {
            double *rest = matrix + row * side + column;
            subtract_multiple(rest + 1, top + 1, *top == 0 ? *rest : *rest / *top, side - column - 1);
        }
        int gained = 0;
        product = frexp(product * sign * *top, &gained);
        exponent += isfinite(product) ? gained : 0;
    }
    return ldexp(product, exponent);
}

/* As choose_pivot, but a NaN in the column keeps the rows in place. */
static float choose_float_pivot(float *matrix, size_t side, size_t column) {
    size_t best = column;
    for (size_t row = column + 1; row < side; row++) {
        if (isnan(matrix[row * side + column])) {
            return 1;
        }
        best = fabsf(matrix[row * side + column]) > fabsf(matrix[best * side + column]) ? row : best;
    }
    for (size_t i = column; i < side; i++) {
        float kept = matrix[column * side + i];
        matrix[column * side + i] = matrix[best * side + i];
        matrix[best * side + i] = kept;
    }
    return best == column ? 1 : -1;
}

static void subtract_float_multiple(float *restrict row, const float *restrict top, float factor, size_t count) {
    for (size_t i = 0; i < count; i++) {
        row[i] -= factor * top[i];
    }
}

/* The bits of core/passes/lower/determinant.c. Scaling by a power of two changes no digit of the product. */
static float eliminate_floats(float *matrix, size_t side) {
    float product = 1;
    int exponent = 0;
    for (size_t column = 0; column < side; column++) {
        float sign = choose_float_pivot(matrix, side, column);
        const float *top = matrix + column * side + column;
        for (size_t row = column + 1; row < side; row++) {
            float *rest = matrix + row * side + column;
            subtract_float_multiple(rest + 1, top + 1, *top == 0 ? *rest : *rest / *top, side - column - 1);
        }
        int gained = 0;
        float digits = frexpf(sign * *top, &gained);
        exponent += isfinite(digits) ? gained : 0;
        product = frexpf(product * digits, &gained);
        exponent += isfinite(product) ? gained : 0;
    }
    return ldexpf(product, exponent);
}

static double determinant_at(scalar_source matrices, size_t first, size_t side, bool in_floats, void *scratch) {
    if (!in_floats) {
        scalar_load_reals(scratch, matrices, (int64_t)first, 1, side * side);
        return eliminate(scratch, side);
    }
    for (size_t i = 0; i < side * side; i++) {
        ((float *)scratch)[i] = ((const float *)matrices.data)[first + i];
    }
    return eliminate_floats(scratch, side);
}

void scalar_determinants(const miai_node *node, bool reproducible, const void *input, void *output, size_t first,
                         size_t end, void *scratch) {
    scalar_source matrices = {input, node->dtype};
    size_t side = side_of(node);
    bool in_floats = reproducible && node->dtype == MIAI_F32;
    for (size_t i = first; i < end; i++) {
        scalar_store_real(output, node->dtype, i, determinant_at(matrices, i * side * side, side, in_floats, scratch));
    }
}
