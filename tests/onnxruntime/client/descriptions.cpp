// What a session says of its model: names, types, shapes and metadata.
#include "client.h"

#include <cstring>

template <typename Count, typename Name, typename Type>
static void show_list(const char *label, OrtSession *session, Count get_count, Name get_name, Type get_type) {
    size_t count;
    require(label, get_count(session, &count));
    show(label, count);
    char *name;
    Owned<OrtTypeInfo> type;
    for (size_t i = 0; i < count; i++) {
        require(label, get_name(session, i, default_allocator(), &name));
        require(label, get_type(session, i, type.out()));
        show(name, type);
        MUST(AllocatorFree(default_allocator(), name));
    }
    report("the name past the end", get_name(session, count, default_allocator(), &name));
    report("the type past the end", get_type(session, count, type.out()));
}

static void show_interface(OrtSession *session) {
    show_list("inputs", session, api->SessionGetInputCount, api->SessionGetInputName, api->SessionGetInputTypeInfo);
    show_list("outputs", session, api->SessionGetOutputCount, api->SessionGetOutputName, api->SessionGetOutputTypeInfo);
    show_list("initializers", session, api->SessionGetOverridableInitializerCount,
              api->SessionGetOverridableInitializerName, api->SessionGetOverridableInitializerTypeInfo);
}

SCENARIO(inputs_and_outputs) {
    for (const char *path : {"affine.onnx", "scalars.onnx", "types.onnx", "passthrough.onnx"}) {
        show_interface(Model(path));
    }
}

SCENARIO(symbolic_dimensions) {
    show_interface(Model("shapes.onnx"));
    show_interface(Model("branches.onnx"));
}

SCENARIO(a_placeholder_label_can_be_fixed) {
    Owned<OrtSessionOptions> options = session_options();
    TRY(AddFreeDimensionOverrideByName(options, "None", 5));
    show_interface(Model("shapes.onnx", options));
}

SCENARIO(overridable_initializers) {
    Model model("default.onnx");
    show_interface(model);
    Value x = counting({2, 3}), y = zeros({2, 3});
    show_run("the default", model, {"x", "y"}, {x, y}, {"sum"});
    show_run("overridden", model, {"scale", "x", "y"}, {counting({3}, -5), x, y}, {"sum"});
    show_run("the default again", model, {"x", "y"}, {x, y}, {"sum"});
    show_run("a wrong size", model, {"scale", "x", "y"}, {counting({4}), x, y}, {"sum"});
    show_run("a constant", Model("affine.onnx"), {"scale", "x", "y"}, {counting({3}), x, y}, {"sum"});
}

SCENARIO(type_information_outlives_its_session) {
    Owned<OrtTypeInfo> info;
    MUST(SessionGetInputTypeInfo(Model("affine.onnx"), 0, info.out()));
    SHOW(info);

    const OrtSequenceTypeInfo *sequence;
    const OrtMapTypeInfo *map;
    const OrtOptionalTypeInfo *optional;
    const char *denotation;
    size_t size;
    MUST(CastTypeInfoToSequenceTypeInfo(info, &sequence));
    MUST(CastTypeInfoToMapTypeInfo(info, &map));
    MUST(CastTypeInfoToOptionalTypeInfo(info, &optional));
    SHOW(!sequence && !map && !optional);
    MUST(GetDenotationFromTypeInfo(info, &denotation, &size));
    SHOW(denotation);
    SHOW(size);
}

SCENARIO(type_information_made_by_the_program) {
    Owned<OrtTensorTypeAndShapeInfo> info;
    MUST(CreateTensorTypeAndShapeInfo(info.out()));
    SHOW(info);
    const int64_t shape[] = {-1, 4, 5};
    const char *labels[] = {"rows", "", ""};
    TRY(SetTensorElementType(info, INT64));
    TRY(SetDimensions(info, shape, 3));
    TRY(SetSymbolicDimensions(info, labels, 3));
    SHOW(info);

    int64_t few[] = {9, 9, 9, 9};
    TRY(GetDimensions(info, few, 2));
    printf("room for two: %d %d %d\n", int(few[0]), int(few[1]), int(few[2]));
    TRY(GetDimensions(info, few, 4));
    printf("room for four: %d %d\n", int(few[2]), int(few[3]));
}

static void show_custom_metadata(const OrtModelMetadata *metadata, CountingAllocator &allocator) {
    char **keys;
    int64_t count;
    MUST(ModelMetadataGetCustomMetadataMapKeys(metadata, &allocator, &keys, &count));
    SHOW(count);
    SHOW(keys != nullptr);
    // The keys come in no fixed order.
    qsort(keys ? static_cast<void *>(keys) : &count, count, sizeof *keys, [](const void *a, const void *b) {
        return strcmp(*static_cast<char *const *>(a), *static_cast<char *const *>(b));
    });
    char *value;
    for (int64_t i = 0; keys && i < count; i++) {
        MUST(ModelMetadataLookupCustomMetadataMap(metadata, default_allocator(), keys[i], &value));
        show_allocated(keys[i], value);
        allocator.Free(&allocator, keys[i]);
    }
    allocator.Free(&allocator, keys);
    for (const char *key : {"absent", "SAMPLE_RATE", "a"}) {
        MUST(ModelMetadataLookupCustomMetadataMap(metadata, default_allocator(), key, &value));
        show_allocated(key, value);
    }
}

// The session is released before its metadata is read.
SCENARIO(metadata) {
    for (const char *path : {"affine.onnx", "scalars.onnx"}) {
        Owned<OrtModelMetadata> metadata;
        MUST(SessionGetModelMetadata(Model(path), metadata.out()));
        CountingAllocator allocator;
        for (auto get : {api->ModelMetadataGetProducerName, api->ModelMetadataGetGraphName, api->ModelMetadataGetDomain,
                         api->ModelMetadataGetDescription, api->ModelMetadataGetGraphDescription}) {
            char *text;
            require("a text of the metadata", get(metadata, &allocator, &text));
            SHOW(text);
            SHOW(allocator.live);
            allocator.Free(&allocator, text);
        }
        int64_t version;
        MUST(ModelMetadataGetVersion(metadata, &version));
        SHOW(version);
        show_custom_metadata(metadata, allocator);
        SHOW(allocator.live);
    }
}
