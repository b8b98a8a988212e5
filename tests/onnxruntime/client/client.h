// What the scenarios share. A scenario prints values, shapes, names and error codes. It never prints a message or an
// address, so that every correct library gives the same transcript.
#ifndef CLIENT_H
#define CLIENT_H

#include <onnxruntime_c_api.h>

#include <cstdio>
#include <string>
#include <vector>

extern const OrtApi *api;

// The words after the scenario's name on the command line, ending in NULL.
extern char **arguments;

struct Scenario {
    Scenario(const char *name, void (*run)()) noexcept;
    const char *name;
    void (*run)();
    const Scenario *next;
};

#define SCENARIO(name)                                                                                                 \
    static void name();                                                                                                \
    static const Scenario name##_scenario(#name, name);                                                                \
    static void name()

// Each of these releases the status.
const char *code_of(OrtStatus *status);
bool report(const char *label, OrtStatus *status);
void require(const char *call, OrtStatus *status);

// TRY prints the call and its error code, and says whether it succeeded. MUST ends the program if the call fails.
#define TRY(call) report(#call, api->call)
#define MUST(call) require(#call, api->call)

#define SHOW(expression) show(#expression, expression)
void show(const char *label, long long number);
void show(const char *label, const char *text);
void show(const char *label, const OrtValue *tensor);
void show(const char *label, const OrtTensorTypeAndShapeInfo *info);
void show(const char *label, const OrtTypeInfo *info);
void show(const char *label, const OrtMemoryInfo *info);

#define RELEASED_TYPE(type)                                                                                            \
    inline void release(Ort##type *object) {                                                                           \
        api->Release##type(object);                                                                                    \
    }
RELEASED_TYPE(Allocator)
RELEASED_TYPE(ArenaCfg)
RELEASED_TYPE(Env)
RELEASED_TYPE(IoBinding)
RELEASED_TYPE(MemoryInfo)
RELEASED_TYPE(ModelMetadata)
RELEASED_TYPE(PrepackedWeightsContainer)
RELEASED_TYPE(RunOptions)
RELEASED_TYPE(Session)
RELEASED_TYPE(SessionOptions)
RELEASED_TYPE(TensorTypeAndShapeInfo)
RELEASED_TYPE(ThreadingOptions)
RELEASED_TYPE(TypeInfo)
RELEASED_TYPE(Value)

template <typename T> class Owned {
  public:
    Owned() = default;
    Owned(Owned &&other) noexcept : object(other.object) {
        other.object = nullptr;
    }
    ~Owned() {
        reset();
    }
    void reset() {
        if (object) {
            release(object);
        }
        object = nullptr;
    }
    // Empties this, and gives the place where a call is to store a new object.
    T **out() {
        reset();
        return &object;
    }
    operator T *() const {
        return object;
    }

  private:
    T *object = nullptr;
};

using Value = Owned<OrtValue>;
using Shape = std::vector<int64_t>;
using Names = std::vector<const char *>;
using Values = std::vector<const OrtValue *>;
using Floats = std::vector<float>;

constexpr ONNXTensorElementDataType FLOAT = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
constexpr ONNXTensorElementDataType INT64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;

Owned<OrtEnv> quiet_env();
Owned<OrtSessionOptions> session_options(int threads = 1);
Owned<OrtMemoryInfo> cpu_memory();
OrtAllocator *default_allocator();
std::string read_file(const char *path);

// Prints text from the default allocator, and frees it.
void show_allocated(const char *label, char *text);

// A session with an environment of its own. Models are in the working folder.
struct Model {
    explicit Model(const char *path, const OrtSessionOptions *options = nullptr);
    operator OrtSession *() const {
        return session;
    }
    Owned<OrtEnv> env = quiet_env();
    Owned<OrtSession> session;
};

// A tensor from the default allocator. Its bytes are zero.
Value zeros(const Shape &shape, ONNXTensorElementDataType type = FLOAT);
// A float tensor that holds first, first + 1, and so on.
Value counting(const Shape &shape, float first = 1);
// A tensor over the caller's memory.
Value view_of(Floats &data, const Shape &shape);
float *floats_of(const OrtValue *tensor);

// Runs with NULL outputs, and prints the error code and the outputs.
void show_run(const char *label, OrtSession *session, const Names &input_names, const Values &inputs,
              const Names &output_names, const OrtRunOptions *options = nullptr);
// One ordinary run of affine.onnx, or of a model with the same inputs.
void show_affine_run(const char *label, OrtSession *session, const OrtRunOptions *options = nullptr);

// An allocator over malloc that counts its live blocks. Its version is the oldest, which has only three functions.
struct CountingAllocator : OrtAllocator {
    CountingAllocator();
    Owned<OrtMemoryInfo> memory;
    int live = 0;
};

#endif
