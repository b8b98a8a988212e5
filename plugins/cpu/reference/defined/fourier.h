/* A Dft for which scalar_fourier_is_direct holds. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_FOURIER_H
#define MIAI_CPU_REFERENCE_DEFINED_FOURIER_H

#include "cpu/reference/kernels.h"

bool defined_direct_dft(const reference_job *job);

#endif
