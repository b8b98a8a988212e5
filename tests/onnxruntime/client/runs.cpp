// Run and IoBinding, from one thread.
#include "client.h"

#include <cstring>

SCENARIO(chosen_outputs) {
    Model model("affine.onnx");
    Value x = counting({2, 3}), y = counting({2, 3}, 100);
    show_run("all", model, {"x", "y"}, {x, y}, {"sum", "negated", "shape"});
    show_run("in another order", model, {"y", "x"}, {y, x}, {"shape", "sum", "negated"});
    show_run("one", model, {"x", "y"}, {x, y}, {"negated"});
    show_run("another", model, {"x", "y"}, {x, y}, {"sum"});
    show_run("one tensor for both inputs", model, {"x", "y"}, {x, x}, {"sum"});
    for (int64_t batch : {1, 5, 1}) {
        show_run("a new size", model, {"x", "y"}, {counting({batch, 3}), zeros({batch, 3})}, {"sum", "shape"});
    }
    SHOW(x);
}

SCENARIO(one_output_twice) {
    show_run("run", Model("affine.onnx"), {"x", "y"}, {counting({1, 3}), zeros({1, 3})}, {"sum", "negated", "sum"});
}

SCENARIO(outputs_that_no_op_computes) {
    Model model("passthrough.onnx");
    show_run("run", model, {"x"}, {counting({3})}, {"copy", "second_copy", "constant", "x"});
}

SCENARIO(dimension_names_are_labels) {
    Model model("affine.onnx");
    show_run("broadcast", model, {"x", "y"}, {counting({2, 3}), counting({1, 3})}, {"sum"});
}

static OrtStatus *run_affine(OrtSession *session, const OrtValue *x, OrtValue *(&outputs)[2]) {
    const char *input_names[] = {"x", "y"}, *output_names[] = {"sum", "negated"};
    const OrtValue *inputs[] = {x, x};
    return api->Run(session, nullptr, input_names, inputs, 2, output_names, 2, outputs);
}

SCENARIO(given_outputs) {
    Model model("affine.onnx");
    Floats memory(7, -1);
    Value sum = view_of(memory, {2, 3}), negated = zeros({2, 3});
    OrtValue *both[] = {sum, negated}, *one[] = {sum, nullptr};
    report("both", run_affine(model, counting({2, 3}), both));
    SHOW(both[0] == sum && both[1] == negated && floats_of(sum) == memory.data());
    SHOW(sum);
    SHOW(negated);
    show("the float after the tensor", memory[6]);

    report("one", run_affine(model, counting({2, 3}, 10), one));
    SHOW(sum);
    SHOW(one[1]);
    api->ReleaseValue(one[1]);
    show_affine_run("none", model);
    SHOW(sum);
    SHOW(negated);
}

SCENARIO(tensors_at_odd_addresses) {
    Model model("affine.onnx");
    const int64_t shape[] = {2, 3};
    const size_t bytes = 6 * sizeof(float);
    alignas(float) char message[1 + 2 * bytes] = {};
    std::memcpy(message + 1, floats_of(counting({2, 3})), bytes);
    Value x, sum, copy = zeros({2, 3});
    MUST(CreateTensorWithDataAsOrtValue(cpu_memory(), message + 1, bytes, shape, 2, FLOAT, x.out()));
    MUST(CreateTensorWithDataAsOrtValue(cpu_memory(), message + 1 + bytes, bytes, shape, 2, FLOAT, sum.out()));
    OrtValue *outputs[] = {sum, nullptr};
    report("run", run_affine(model, x, outputs));
    std::memcpy(floats_of(copy), message + 1 + bytes, bytes);
    SHOW(copy);
    SHOW(outputs[1]);
    api->ReleaseValue(outputs[1]);
}

SCENARIO(wrong_given_outputs) {
    Model model("affine.onnx");
    auto run_into = [&](const char *label, OrtValue *given) {
        OrtValue *outputs[] = {given, nullptr};
        report(label, run_affine(model, counting({2, 3}), outputs));
        SHOW(outputs[0] == given);
        SHOW(outputs[1]);
        api->ReleaseValue(outputs[1]);
    };
    run_into("too few rows", zeros({1, 3}));
    run_into("too many rows", zeros({3, 3}));
    run_into("transposed", zeros({3, 2}));
    run_into("flat", zeros({6}));
    run_into("integers", zeros({2, 3}, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32));
    show_affine_run("afterwards", model);
}

SCENARIO(wrong_runs) {
    Model model("affine.onnx");
    Value good = counting({2, 3});
    show_run("an unknown input", model, {"x", "z"}, {good, good}, {"sum"});
    show_run("an extra input", model, {"x", "y", "z"}, {good, good, good}, {"sum"});
    show_run("an empty input name", model, {"x", ""}, {good, good}, {"sum"});
    show_run("a NULL input name", model, {"x", nullptr}, {good, good}, {"sum"});
    show_run("a NULL input", model, {"x", "y"}, {good, nullptr}, {"sum"});
    show_run("a missing input", model, {"x"}, {good}, {"sum"});
    show_run("no input", model, {}, {}, {"sum"});
    show_run("an unknown output", model, {"x", "y"}, {good, good}, {"sum", "z"});
    show_run("an inner tensor", model, {"x", "y"}, {good, good}, {"scaled"});
    show_run("an empty output name", model, {"x", "y"}, {good, good}, {""});
    show_run("a NULL output name", model, {"x", "y"}, {good, good}, {nullptr});
    show_run("no output", model, {"x", "y"}, {good, good}, {});
    show_run("a wrong type", model, {"x", "y"}, {zeros({2, 3}, INT64), good}, {"sum"});
    show_run("a low rank", model, {"x", "y"}, {zeros({6}), good}, {"sum"});
    show_run("a high rank", model, {"x", "y"}, {zeros({1, 2, 3}), good}, {"sum"});
    show_run("a wrong fixed size", model, {"x", "y"}, {zeros({2, 4}), good}, {"sum"});
    show_run("sizes that an op refuses", model, {"x", "y"}, {zeros({3, 3}), good}, {"sum"});
    show_affine_run("afterwards", model);
}

SCENARIO(index_out_of_range) {
    Model model("lookup.onnx");
    Value index = zeros({1}, INT64);
    for (int64_t row : {2, -1, 3, -4, 0}) {
        *reinterpret_cast<int64_t *>(floats_of(index)) = row;
        show_run("run", model, {"index"}, {index}, {"row"});
    }
}

SCENARIO(outputs_outlive_their_session) {
    OrtValue *first[2] = {}, *second[2] = {};
    {
        Model model("affine.onnx");
        require("first", run_affine(model, counting({2, 3}), first));
        require("second", run_affine(model, counting({2, 3}, 50), second));
    }
    show_run("as inputs", Model("affine.onnx"), {"x", "y"}, {first[0], second[1]}, {"sum"});
    for (OrtValue *output : {first[0], first[1], second[0], second[1]}) {
        SHOW(output);
        api->ReleaseValue(output);
    }
}

SCENARIO(run_options) {
    Model model("affine.onnx");
    Owned<OrtRunOptions> options;
    MUST(CreateRunOptions(options.out()));
    auto show_options = [&] {
        int verbosity, severity;
        const char *tag;
        MUST(RunOptionsGetRunLogVerbosityLevel(options, &verbosity));
        MUST(RunOptionsGetRunLogSeverityLevel(options, &severity));
        MUST(RunOptionsGetRunTag(options, &tag));
        printf("verbosity %d, severity %d, tag '%s'\n", verbosity, severity, tag);
        SHOW(api->GetRunConfigEntry(options, "mine"));
    };
    show_options();
    TRY(RunOptionsSetRunLogVerbosityLevel(options, 2));
    TRY(RunOptionsSetRunLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL));
    TRY(RunOptionsSetRunTag(options, std::string("a tag that the caller frees").c_str()));
    TRY(AddRunConfigEntry(options, "mine", "first"));
    TRY(AddRunConfigEntry(options, "mine", "second"));
    TRY(AddRunConfigEntry(options, "", "no key"));
    show_options();

    show_affine_run("run", model, options);
    MUST(RunOptionsSetTerminate(options));
    show_affine_run("terminated", model, options);
    show_affine_run("still terminated", model, options);
    show_affine_run("with other options", model);
    MUST(RunOptionsUnsetTerminate(options));
    show_affine_run("allowed again", model, options);
}

namespace {
struct Bound {
    explicit Bound(const char *path) : model(path) {
        MUST(CreateIoBinding(model, binding.out()));
        MUST(CreateRunOptions(options.out()));
    }
    operator OrtIoBinding *() const {
        return binding;
    }
    std::vector<Value> outputs() const;
    void run(const char *label) const;

    Model model;
    Owned<OrtIoBinding> binding;
    Owned<OrtRunOptions> options;
};
} // namespace

std::vector<Value> Bound::outputs() const {
    CountingAllocator allocator;
    OrtValue **values;
    size_t count;
    MUST(GetBoundOutputValues(binding, &allocator, &values, &count));
    std::vector<Value> owned(count);
    for (size_t i = 0; i < count; i++) {
        *owned[i].out() = values[i];
    }
    allocator.Free(&allocator, values);
    SHOW(allocator.live);
    return owned;
}

// Prints the error code, the names of the bound outputs and, after a good run, their values.
void Bound::run(const char *label) const {
    MUST(SynchronizeBoundInputs(binding));
    bool ran = report(label, api->RunWithBinding(model, options, binding));
    MUST(SynchronizeBoundOutputs(binding));
    CountingAllocator allocator;
    char *names;
    size_t *lengths, count;
    MUST(GetBoundOutputNames(binding, &allocator, &names, &lengths, &count));
    for (size_t i = 0, at = 0; i < count; at += lengths[i++]) {
        printf("bound: %.*s\n", int(lengths[i]), names + at);
    }
    allocator.Free(&allocator, names);
    allocator.Free(&allocator, lengths);
    SHOW(allocator.live);
    if (ran) {
        for (const Value &output : outputs()) {
            SHOW(output);
        }
    }
}

// The binding keeps each tensor alive, so the program may release them at once.
SCENARIO(binding_to_memory) {
    Bound bound("affine.onnx");
    Floats x = {1, 2, 3}, sum(3), other(3);
    MUST(BindInput(bound, "x", view_of(x, {1, 3})));
    MUST(BindInput(bound, "y", counting({1, 3}, 100)));
    MUST(BindOutput(bound, "negated", zeros({1, 3})));
    MUST(BindOutput(bound, "sum", view_of(sum, {1, 3})));
    bound.run("run");
    SHOW(floats_of(bound.outputs()[1]) == sum.data());
    x[0] = 9;
    bound.run("after a change to the input's memory");
    SHOW(sum[0]);

    MUST(BindInput(bound, "x", counting({1, 3}, 20)));
    MUST(BindOutput(bound, "sum", view_of(other, {1, 3})));
    bound.run("rebound");
    SHOW(sum[0]);
    SHOW(other[0]);
}

SCENARIO(binding_to_a_device) {
    Bound bound("affine.onnx");
    MUST(BindInput(bound, "x", counting({1, 3})));
    MUST(BindInput(bound, "y", zeros({1, 3})));
    MUST(BindOutputToDevice(bound, "sum", cpu_memory()));
    MUST(BindOutputToDevice(bound, "shape", cpu_memory()));
    bound.run("run");
    std::vector<Value> first = bound.outputs();

    MUST(BindInput(bound, "x", counting({2, 3}, 10)));
    MUST(BindOutputToDevice(bound, "sum", cpu_memory()));
    MUST(BindOutputToDevice(bound, "shape", cpu_memory()));
    bound.run("a new size");
    SHOW(first[0]);
    MUST(BindInput(bound, "x", counting({2, 3}, 20)));
    bound.run("the same size, with the outputs left bound");

    std::vector<Value> last = bound.outputs();
    MUST(BindOutput(bound, "sum", zeros({2, 3})));
    MUST(BindInput(bound, "x", last[0]));
    bound.run("an output as the next input");
    bound.binding.reset();
    bound.model.session.reset();
    SHOW(last[0]);
}

// Most outputs are never looked at. A change to an output's data reaches the next run.
SCENARIO(binding_outputs_as_the_next_inputs) {
    Bound bound("step.onnx");
    MUST(BindInput(bound, "state", counting({40})));
    for (int step = 0; step < 5; step++) {
        MUST(BindOutputToDevice(bound, "next", cpu_memory()));
        MUST(RunWithBinding(bound.model, nullptr, bound));
        std::vector<Value> outputs = bound.outputs();
        if (step == 2) {
            void *data = nullptr;
            MUST(GetTensorMutableData(outputs[0], &data));
            *static_cast<float *>(data) = 1000;
        }
        MUST(BindInput(bound, "state", outputs[0]));
        api->ClearBoundOutputs(bound);
    }
    MUST(BindOutputToDevice(bound, "next", cpu_memory()));
    bound.run("the last step");
}

// The model reverses its input, so a library that wrote the output while it still read the input would go wrong.
SCENARIO(binding_one_buffer_to_input_and_output) {
    Bound bound("step.onnx");
    Value state = counting({40});
    MUST(BindInput(bound, "state", state));
    MUST(BindOutput(bound, "next", state));
    for (int step = 0; step < 3; step++) {
        bound.run("step");
    }
    SHOW(state);
}

SCENARIO(wrong_bindings) {
    Bound bound("affine.onnx");
    Value good = counting({2, 3});
    auto start_again = [&](const OrtValue *y) {
        api->ClearBoundInputs(bound);
        api->ClearBoundOutputs(bound);
        MUST(BindInput(bound, "x", good));
        TRY(BindInput(bound, "y", y));
    };
    bound.run("nothing bound");
    SHOW(bound.outputs().size());
    TRY(BindInput(bound, "z", good));
    start_again(good);
    bound.run("no output");
    TRY(BindOutputToDevice(bound, "z", cpu_memory()));
    bound.run("an unknown output");
    start_again(good);
    TRY(BindOutput(bound, "sum", zeros({1, 3})));
    bound.run("a small output");
    start_again(zeros({2, 3}, INT64));
    MUST(BindOutput(bound, "sum", zeros({2, 3})));
    bound.run("a wrong type");
    api->ClearBoundInputs(bound);
    bound.run("no input");

    start_again(good);
    MUST(BindOutput(bound, "sum", zeros({2, 3})));
    MUST(RunOptionsSetTerminate(bound.options));
    bound.run("terminated");
    bound.options.reset();
    bound.run("afterwards, without options");
}

static void show_items(const OrtValue *sequence) {
    size_t count;
    MUST(GetValueCount(sequence, &count));
    for (size_t i = 0; i < count; i++) {
        Value item;
        MUST(GetValue(sequence, int(i), default_allocator(), item.out()));
        SHOW(item);
    }
}

SCENARIO(sequences_and_optionals) {
    Model model("containers.onnx");
    size_t count;
    MUST(SessionGetInputCount(model, &count));
    SHOW(count);
    for (size_t i = 0; i < count; i++) {
        Owned<OrtTypeInfo> info;
        ONNXType kind;
        MUST(SessionGetInputTypeInfo(model, i, info.out()));
        MUST(GetOnnxTypeFromTypeInfo(info, &kind));
        SHOW(kind);
    }
    Value first = counting({3}), second = counting({1}, 7), extra = counting({2}, 10), items;
    const OrtValue *listed[] = {first, second};
    MUST(CreateValue(listed, 2, ONNX_TYPE_SEQUENCE, items.out()));
    const char *input_names[] = {"items", "extra"}, *output_names[] = {"longer", "same"};
    const OrtValue *inputs[] = {items, extra};
    for (size_t given = 1; given <= 2; given++) {
        OrtValue *outputs[] = {nullptr, nullptr};
        int has_value;
        MUST(Run(model, nullptr, input_names, inputs, given, output_names, 2, outputs));
        show_items(outputs[0]);
        MUST(HasValue(outputs[1], &has_value));
        SHOW(has_value);
        release(outputs[0]);
        release(outputs[1]);
    }
    show_run("a tensor for a sequence", model, {"items"}, {first}, {"longer"});
}
