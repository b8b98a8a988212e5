// Tensors, and the memory that holds them.
#include "client.h"

#include <cstring>

SCENARIO(tensors_of_every_type) {
    Model model("types.onnx");
    size_t count;
    MUST(SessionGetInputCount(model, &count));
    std::vector<Value> owned(count);
    std::vector<std::string> texts;
    Values inputs;
    for (size_t i = 0; i < count; i++) {
        Owned<OrtTypeInfo> info;
        const OrtTensorTypeAndShapeInfo *tensor;
        ONNXTensorElementDataType type;
        MUST(SessionGetInputTypeInfo(model, i, info.out()));
        MUST(CastTypeInfoToTensorInfo(info, &tensor));
        MUST(GetTensorElementType(tensor, &type));
        const int64_t shape[] = {3};
        MUST(CreateTensorAsOrtValue(default_allocator(), shape, 1, type, owned[i].out()));
        size_t bytes;
        MUST(GetTensorSizeInBytes(owned[i], &bytes));
        auto *data = reinterpret_cast<unsigned char *>(floats_of(owned[i]));
        for (size_t at = 0; at < bytes; at++) {
            data[at] = type == ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL ? at == 0 : 0xb1 + at;
        }
        inputs.push_back(owned[i]);
        texts.push_back("x" + std::to_string(type));
        texts.push_back("y" + std::to_string(type));
    }
    Names input_names, output_names;
    for (size_t i = 0; i < count; i++) {
        input_names.push_back(texts[2 * i].c_str());
        output_names.push_back(texts[2 * i + 1].c_str());
    }
    show_run("run", model, input_names, inputs, output_names);
}

SCENARIO(scalars_and_empty_tensors) {
    Model model("scalars.onnx");
    Floats none;
    Value factor = counting({}, 3), empty = view_of(none, {0});
    SHOW(factor);
    SHOW(empty);
    SHOW(zeros({2, 0, 3}));
    show_run("four", model, {"factor", "list"}, {factor, counting({4})}, {"scaled", "total"});
    show_run("none", model, {"factor", "list"}, {factor, empty}, {"scaled", "total"});
    show_run("a list for a scalar", model, {"factor", "list"}, {counting({1}), empty}, {"total"});
    show_run("an empty batch", Model("affine.onnx"), {"x", "y"}, {zeros({0, 3}), zeros({0, 3})}, {"sum", "shape"});
}

SCENARIO(questions_to_a_tensor) {
    Floats data = {1, 2, 3, 4, 5, 6, 7};
    Value tensor = view_of(data, {2, 3});
    int answer;
    ONNXType kind;
    const OrtMemoryInfo *memory;
    Owned<OrtTypeInfo> info;
    SHOW(tensor);
    SHOW(floats_of(tensor) == data.data());
    MUST(IsTensor(tensor, &answer));
    show("is a tensor", answer);
    MUST(HasValue(tensor, &answer));
    show("has a value", answer);
    MUST(IsSparseTensor(tensor, &answer));
    show("is sparse", answer);
    MUST(GetValueType(tensor, &kind));
    SHOW(kind);
    MUST(GetTypeInfo(tensor, info.out()));
    MUST(GetTensorMemoryInfo(tensor, &memory));
    SHOW(memory);

    ONNXTensorElementDataType type;
    const int64_t *shape;
    size_t rank;
    MUST(GetTensorElementTypeAndShapeDataReference(tensor, &type, &shape, &rank));
    printf("type %d, rank %zu, last size %d\n", type, rank, int(shape[rank - 1]));
    for (const Shape &place : {Shape{0, 0}, {1, 2}, {2, 0}, {0, 3}, {0, -1}, {1}}) {
        void *element;
        if (TRY(TensorAt(tensor, place.data(), place.size(), &element))) {
            SHOW(static_cast<float *>(element) - data.data());
        }
    }
    tensor.reset();
    SHOW(info);
    SHOW(data[5]);
}

SCENARIO(wrong_tensors) {
    Owned<OrtMemoryInfo> memory = cpu_memory();
    float data[6] = {};
    const int64_t shape[] = {2, 3}, negative[] = {-1, 3}, vast[] = {int64_t(1) << 40, int64_t(1) << 40};
    const auto undefined = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    Value tensor;
    TRY(CreateTensorWithDataAsOrtValue(memory, data, sizeof data - 1, shape, 2, FLOAT, tensor.out()));
    TRY(CreateTensorWithDataAsOrtValue(memory, data, sizeof data, shape, 2, INT64, tensor.out()));
    TRY(CreateTensorWithDataAsOrtValue(memory, data, sizeof data, negative, 2, FLOAT, tensor.out()));
    TRY(CreateTensorWithDataAsOrtValue(memory, data, sizeof data, vast, 2, FLOAT, tensor.out()));
    TRY(CreateTensorWithDataAsOrtValue(memory, data, sizeof data, shape, 2, undefined, tensor.out()));
    TRY(CreateTensorAsOrtValue(default_allocator(), negative, 2, FLOAT, tensor.out()));
    TRY(CreateTensorAsOrtValue(default_allocator(), vast, 2, FLOAT, tensor.out()));
    TRY(CreateTensorAsOrtValue(default_allocator(), shape, 2, undefined, tensor.out()));
    SHOW(tensor);
}

SCENARIO(memory_infos) {
    Owned<OrtMemoryInfo> plain = cpu_memory(), other;
    int order;
    for (OrtAllocatorType allocator : {OrtDeviceAllocator, OrtArenaAllocator}) {
        for (OrtMemType memory : {OrtMemTypeDefault, OrtMemTypeCPUInput, OrtMemTypeCPUOutput}) {
            MUST(CreateCpuMemoryInfo(allocator, memory, other.out()));
            MUST(CompareMemoryInfo(plain, other, &order));
            SHOW(other);
            SHOW(order);
        }
    }
    for (const char *name : {"Cpu", "Cuda", "CudaPinned", "Abacus"}) {
        std::string copy = name;
        if (report(name, api->CreateMemoryInfo(copy.c_str(), OrtDeviceAllocator, 0, OrtMemTypeDefault, other.out()))) {
            copy[0] = '?';
            MUST(CompareMemoryInfo(plain, other, &order));
            SHOW(other);
            SHOW(order);
        }
    }
}

static void use_allocator(OrtAllocator *allocator) {
    const OrtMemoryInfo *info;
    const char *name;
    MUST(AllocatorGetInfo(allocator, &info));
    MUST(MemoryInfoGetName(info, &name));
    SHOW(name);
    SHOW(allocator->Info(allocator) == info);

    // Programs mix the table's functions with the allocator's own.
    void *first, *second = allocator->Alloc(allocator, 1000);
    MUST(AllocatorAlloc(allocator, 3, &first));
    memset(first, 1, 3);
    memset(second, 2, 1000);
    SHOW(reinterpret_cast<uintptr_t>(first) % 16);
    allocator->Free(allocator, first);
    TRY(AllocatorFree(allocator, second));
    TRY(AllocatorFree(allocator, nullptr));
}

SCENARIO(allocators_of_the_library) {
    SHOW(default_allocator()->Info(default_allocator()));
    use_allocator(default_allocator());

    Model model("affine.onnx");
    Owned<OrtAllocator> own;
    MUST(CreateAllocator(model, cpu_memory(), own.out()));
    use_allocator(own);
    Value tensor;
    const int64_t shape[] = {2};
    MUST(CreateTensorAsOrtValue(own, shape, 1, FLOAT, tensor.out()));
    floats_of(tensor)[0] = floats_of(tensor)[1] = 4;
    SHOW(tensor);
}

SCENARIO(allocators_of_the_program) {
    CountingAllocator allocator;
    use_allocator(&allocator);
    SHOW(allocator.live);

    Model model("affine.onnx");
    const int64_t shape[] = {1, 3};
    Value x, y;
    MUST(CreateTensorAsOrtValue(&allocator, shape, 2, FLOAT, x.out()));
    SHOW(allocator.live);
    void *block = allocator.Alloc(&allocator, 12);
    MUST(CreateTensorWithDataAndDeleterAsOrtValue(&allocator, block, 12, shape, 2, FLOAT, y.out()));
    for (int i = 0; i < 3; i++) {
        floats_of(x)[i] = floats_of(y)[i] = i + 1;
    }
    show_run("run", model, {"x", "y"}, {x, y}, {"sum"});
    x.reset();
    SHOW(allocator.live);
    y.reset();
    SHOW(allocator.live);

    char *name;
    MUST(SessionGetOutputName(model, 0, &allocator, &name));
    SHOW(allocator.live);
    allocator.Free(&allocator, name);
}

SCENARIO(allocators_of_the_environment) {
    Owned<OrtEnv> env = quiet_env();
    Owned<OrtMemoryInfo> arena;
    Owned<OrtArenaCfg> settings;
    const char *keys[] = {"max_mem"};
    const size_t values[] = {0};
    MUST(CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, arena.out()));
    TRY(CreateArenaCfg(0, -1, -1, -1, settings.out()));
    TRY(CreateArenaCfgV2(keys, values, 1, settings.out()));
    TRY(CreateAndRegisterAllocator(env, arena, settings));
    Owned<OrtSessionOptions> options = session_options();
    MUST(AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
    show_affine_run("run", Model("affine.onnx", options));
    TRY(UnregisterAllocator(env, arena));
}

SCENARIO(memory_of_devices) {
    Owned<OrtMemoryInfo> info;
    for (OrtMemoryInfoDeviceType device : {OrtMemoryInfoDeviceType_CPU, OrtMemoryInfoDeviceType_GPU}) {
        MUST(CreateMemoryInfo_V2("Mine", device, 0x10de, 0, OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator,
                                 info.out()));
        SHOW(info);
        SHOW(api->MemoryInfoGetVendorId(info));
        SHOW(api->MemoryInfoGetDeviceMemType(info));
    }

    Model model("affine.onnx");
    const OrtMemoryInfo *places[3];
    OrtMemoryInfoDeviceType device;
    TRY(SessionGetMemoryInfoForInputs(model, places, 1));
    MUST(SessionGetMemoryInfoForInputs(model, places, 2));
    api->MemoryInfoGetDeviceType(places[1], &device);
    show("an input's device", device);
    MUST(SessionGetMemoryInfoForOutputs(model, places, 3));
    api->MemoryInfoGetDeviceType(places[2], &device);
    show("an output's device", device);

    OrtAllocator *shared;
    MUST(GetSharedAllocator(model.env, cpu_memory(), &shared));
    use_allocator(shared);
}
