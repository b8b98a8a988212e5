/* The entry point, and the table of functions that it hands out. */
#include "exec_link.h"
#include "status.h"

/* The newest release whose programs were tried. Some programs refuse a library that is older than they are. */
#define ANSWERED_RELEASE "1.32.0"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists

/* The table only grows. A program that was built for a release after the one of slots.h may call further slots. */
#define FOUR(f, prefix) f(prefix##0) f(prefix##1) f(prefix##2) f(prefix##3)
#define SIXTEEN(f, prefix) FOUR(f, prefix##0) FOUR(f, prefix##1) FOUR(f, prefix##2) FOUR(f, prefix##3)
#define SIXTY_FOUR(f, prefix) SIXTEEN(f, prefix##0) SIXTEEN(f, prefix##1) SIXTEEN(f, prefix##2) SIXTEEN(f, prefix##3)
#define LATER_SLOTS(f) SIXTY_FOUR(f, a) SIXTY_FOUR(f, b) SIXTY_FOUR(f, c) SIXTY_FOUR(f, d)

/* A missing function reads no argument, so it needs no parameter list: on every target, the caller cleans up. */
struct OrtApi {
#define DONE(result, name, parameters) result(*name) parameters;
#define IGNORED(name, parameters) OrtStatus *(*name)parameters;
#define MISSING(name) OrtStatus *(*name)(void);
#define MISSING_VALUE(result, name) result (*name)(void);
#define MISSING_VOID(name) void (*name)(void);
#include "slots.h"
#define LATER_FIELD(name) OrtStatus *(*later_##name)(void);
    LATER_SLOTS(LATER_FIELD)
};

static OrtStatus *not_implemented(const char *function) {
    return status_new(ORT_NOT_IMPLEMENTED, "ONNX Runtime's function %s is not implemented", function);
}

static OrtStatus *later_function(void) {
    return status_new(ORT_NOT_IMPLEMENTED, "functions that ONNX Runtime added after 1.24 are not implemented");
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define DONE(result, name, parameters)
#define IGNORED(name, parameters)                                                                                      \
    static OrtStatus *ort_##name parameters {                                                                          \
        return NULL;                                                                                                   \
    }
#define MISSING(name)                                                                                                  \
    static OrtStatus *ort_##name(void) {                                                                               \
        return not_implemented(#name);                                                                                 \
    }
#define MISSING_VALUE(result, name)                                                                                    \
    static result ort_##name(void) {                                                                                   \
        return 0;                                                                                                      \
    }
#define MISSING_VOID(name)                                                                                             \
    static void ort_##name(void) {                                                                                     \
    }
#include "slots.h"
#pragma GCC diagnostic pop

static const OrtApi table = {
#define DONE(result, name, parameters) ort_##name,
#define IGNORED(name, parameters) ort_##name,
#define MISSING(name) ort_##name,
#define MISSING_VALUE(result, name) ort_##name,
#define MISSING_VOID(name) ort_##name,
#include "slots.h"
#define LATER_ENTRY(name) later_function,
    LATER_SLOTS(LATER_ENTRY)};

// NOLINTEND(bugprone-macro-parentheses)

const char *ort_GetBuildInfoString(void) {
    return "miai " PACKAGE_VERSION ", which answers the C API of ONNX Runtime";
}

static const OrtApi *get_api(uint32_t version) {
    exec_link_called();
    return version >= 1 && version <= NEWEST_API_VERSION ? &table : NULL;
}

static const char *get_version(void) {
    return ANSWERED_RELEASE;
}

MIAI_EXPORT const OrtApiBase *OrtGetApiBase(void);

const OrtApiBase *OrtGetApiBase(void) {
    static const OrtApiBase base = {get_api, get_version};
    return &base;
}
