/* Runs, with the sequences and optionals among their values taken apart into tensors and put together again. */
#ifndef MIAI_ONNXRUNTIME_CONTAINERS_H
#define MIAI_ONNXRUNTIME_CONTAINERS_H

#include "run.h"

OrtStatus *run_session(OrtSession *session, const run_request *request);

#endif
