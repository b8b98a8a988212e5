/* LSTM, GRU and RNN in float32. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_RECURRENT_H
#define MIAI_CPU_REFERENCE_DEFINED_RECURRENT_H

#include "cpu/reference/kernels.h"

bool defined_recurrent(const reference_job *job);

#endif
