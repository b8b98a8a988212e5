#include "status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct OrtStatus {
    OrtErrorCode code;
    const char *message;
};

/* Static, because NULL would mean success. */
static OrtStatus no_memory = {ORT_FAIL, "miai: out of memory"};

OrtStatus *status_no_memory(void) {
    return &no_memory;
}

OrtStatus *status_if_null(const void *made) {
    return made ? NULL : &no_memory;
}

OrtStatus *ort_CreateStatus(OrtErrorCode code, const char *message) {
    size_t bytes = message ? strlen(message) + 1 : 1;
    OrtStatus *status = malloc(sizeof *status + bytes);
    if (!status) {
        return &no_memory;
    }
    *status = (OrtStatus){code, memcpy(status + 1, message ? message : "", bytes)};
    return status;
}

OrtStatus *status_new(OrtErrorCode code, const char *format, ...) {
    char message[MIAI_MESSAGE_SIZE + 64] = "miai: ";
    va_list values;
    va_start(values, format);
    vsnprintf(message + strlen(message), sizeof message - strlen(message), format, values);
    va_end(values);
    return ort_CreateStatus(code, message);
}

static OrtErrorCode code_of(miai_status status) {
    switch (status) {
    case MIAI_ERROR_USAGE:
    case MIAI_ERROR_INPUT:
        return ORT_INVALID_ARGUMENT;
    case MIAI_ERROR_MODEL:
        return ORT_INVALID_GRAPH;
    case MIAI_ERROR_UNSUPPORTED:
        return ORT_NOT_IMPLEMENTED;
    case MIAI_ERROR_BACKEND:
        return ORT_EP_FAIL;
    default:
        return ORT_FAIL;
    }
}

OrtStatus *status_from_error(const miai_error *error) {
    return status_new(code_of(error->status), "%s", error->message);
}

OrtErrorCode ort_GetErrorCode(const OrtStatus *status) {
    return status ? status->code : ORT_OK;
}

const char *ort_GetErrorMessage(const OrtStatus *status) {
    return status ? status->message : "";
}

void ort_ReleaseStatus(OrtStatus *status) {
    if (status != &no_memory) {
        free(status);
    }
}
