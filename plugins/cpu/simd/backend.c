/* Backend `cpu`: the plugin's entry points, and the choice of an ISA. */
#include <stdio.h>
#include <stdlib.h>

#include "cpu/scalar/fourier.h"
#include "cpu/simd/compile.h"
#include "cpu/simd/knobs.h"
#include "cpu/simd/ops/matmul_compressed.h"
#include "cpu/simd/program.h"

#if defined(CPU_HAS_X86_KERNELS)
#include <cpuid.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(CPU_HAS_NEON_KERNELS) && defined(__linux__)
#include <sys/auxv.h>
#endif

#if defined(CPU_HAS_NEON_KERNELS)
static bool has_dot_product(void) {
#if defined(__APPLE__)
    return true; /* in every Mac with an Arm processor */
#elif defined(__linux__)
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
    return false;
#endif
}
#endif

#if defined(CPU_HAS_X86_KERNELS)
/* 0 for any other maker. Zen 3 and Zen 4 are family 25. */
static unsigned amd_family(void) {
    unsigned words[4] = {0};
    __get_cpuid(1, words, words + 1, words + 2, words + 3);
    return __builtin_cpu_is("amd") ? (words[0] >> 8 & 0xf) + (words[0] >> 20 & 0xff) : 0;
}
#endif

/* On 64-bit Arm, the first build of the portable kernels has a true FMA already. */
static void choose_portable_kernels(cpu_device *device) {
    device->kernels = &kernels_portable;
    device->direct = &direct_portable;
    device->compressed = &compressed_portable;
    device->integer = integer_portable;
    device->int8 = &int8_portable;
#if !defined(CPU_HAS_NEON_KERNELS)
    if (device->host->reproducible) {
        device->kernels = &kernels_portable_fma;
        device->direct = &direct_portable_fma;
        device->compressed = &compressed_portable_fma;
    }
#endif
}

/* Replaces the portable kernels with those of the best ISA that the processor has, up to `cap`. */
static void choose_kernels(cpu_device *device, const char *cap) {
#if defined(CPU_HAS_X86_KERNELS)
    bool any = !cap || strcmp(cap, "auto") == 0 || strncmp(cap, "avx512", 6) == 0;
    if (any && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        device->kernels = &kernels_avx512;
        device->direct = &direct_avx512;
        device->splits_vectors = amd_family() == 25;
        device->integer = integer_avx512;
    } else if ((any || strncmp(cap, "avx", 3) == 0) && __builtin_cpu_supports("avx2") &&
               __builtin_cpu_supports("fma")) {
        device->kernels = &kernels_avx2;
        device->direct = &direct_avx2;
        device->integer = integer_avx2;
    }
#elif defined(CPU_HAS_NEON_KERNELS)
    if (!cap || strcmp(cap, "portable") != 0) {
        device->kernels = &kernels_neon;
        device->direct = &direct_neon;
        device->integer = integer_neon;
    }
#endif
    (void)device;
    (void)cap;
}

/* The int8 and int16 kernels that match the chosen f32 kernels. Not every ISA has int16 kernels. */
static void choose_quantised_kernels(cpu_device *device, const char *cap) {
#if defined(CPU_HAS_X86_KERNELS)
    if (device->kernels == &kernels_avx512) {
        bool has_vnni = (!cap || strcmp(cap, "avx512") != 0) && __builtin_cpu_supports("avx512vnni");
        device->int8 = has_vnni ? &int8_avx512vnni : &int8_avx512;
        device->int16 = has_vnni ? &int16_avx512vnni : &int16_avx512;
        device->compressed = has_vnni ? &compressed_avx512vnni : &compressed_avx512;
    } else if (device->kernels == &kernels_avx2) {
        unsigned words[4] = {0}; /* older compilers have no name for this feature */
        __get_cpuid_count(7, 1, words, words + 1, words + 2, words + 3);
        bool has_vnni = (!cap || strcmp(cap, "avx2") != 0) && (words[0] & bit_AVXVNNI);
        device->int8 = has_vnni ? &int8_avxvnni : &int8_avx2;
        device->int16 = has_vnni ? &int16_avxvnni : &int16_avx2;
        device->compressed = has_vnni ? &compressed_avxvnni : &compressed_avx2;
    }
#elif defined(CPU_HAS_NEON_KERNELS)
    if (device->kernels == &kernels_neon) {
        bool has_dot = (!cap || strcmp(cap, "neon") != 0) && has_dot_product();
        device->int8 = has_dot ? &int8_neondot : &int8_neon;
        device->int16 = has_dot ? &int16_neondot : NULL;
        device->compressed = has_dot ? &compressed_neondot : &compressed_neon;
    }
#endif
    (void)device;
    (void)cap;
}

/* Pairing needs adders beside the FMA units, which AMD's processors have since Zen 3, the first of family 25. */
static void choose_paired_kernels(cpu_device *device, const char *pairing) {
#if defined(CPU_HAS_X86_KERNELS)
    bool gains = amd_family() >= 25;
    bool is_wanted = pairing && strcmp(pairing, "auto") != 0 ? strcmp(pairing, "on") == 0 : gains;
    device->paired = is_wanted && device->kernels == &kernels_avx512 ? &paired_avx512 : NULL;
    if (is_wanted && device->int16 == &int16_avx512vnni) {
        device->int16 = &int16_avx512paired;
    }
#endif
    (void)device;
    (void)pairing;
}

static void name_processor(char *name, size_t size) {
    unsigned brand[17] = {0}; /* the name, always terminated */
#if defined(CPU_HAS_X86_KERNELS)
    for (size_t part = 0; part < 3; part++) {
        unsigned *words = brand + 4 * part;
        __get_cpuid(0x80000002U + (unsigned)part, words, words + 1, words + 2, words + 3);
    }
#elif defined(__APPLE__)
    sysctlbyname("machdep.cpu.brand_string", brand, &(size_t){sizeof brand - 1}, NULL, 0);
#endif
    const char *text = (const char *)brand;
    text += strspn(text, " ");
    int length = (int)strlen(text);
    while (length > 0 && text[length - 1] == ' ') {
        length--;
    }
    (void)snprintf(name, size, "%.*s", length ? length : (int)size, length ? text : "host processor");
}

static miai_status list_devices(const miai_host *host, miai_device_info *const *devices, size_t capacity, size_t *count,
                                miai_error *error) {
    (void)host;
    (void)error;
    *count = smaller(capacity, 1);
    if (capacity > 0) {
        devices[0]->kind = MIAI_DEVICE_HOST;
        name_processor(devices[0]->name, sizeof devices[0]->name);
    }
    return MIAI_OK;
}

static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    if (host->abi_minor < 1) { /* older hosts do not set a node's `family` */
        return host->fail(error, MIAI_ERROR_UNSUPPORTED, "this plugin needs a libmiai with plugin ABI 1.1 or later");
    }
    cpu_device *device = malloc(sizeof *device);
    if (!device) {
        return host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    *device = (cpu_device){.host = host};
    choose_portable_kernels(device);
    choose_kernels(device, host->option(host, "isa"));
    choose_quantised_kernels(device, host->option(host, "isa"));
    choose_paired_kernels(device, host->reproducible ? "off" : host->option(host, "pairing"));
    if (args->precision != MIAI_PRECISION_HALF) {
        device->int16 = NULL;
    }
    if (device->int16) {
        (void)snprintf(opened->arithmetic, sizeof opened->arithmetic, "scaled i16 products, i32 sums");
    }
    opened->device = device;
    (void)snprintf(opened->variant, sizeof opened->variant, "%s",
                   device->int16 ? device->int16->name : device->kernels->name);
    (void)snprintf(opened->build, sizeof opened->build, "%s", cpu_build);
    return MIAI_OK;
}

static bool is_16_bit_float(miai_dtype dtype) {
    return dtype == MIAI_F16 || dtype == MIAI_BF16;
}

/* Whether the op has a kernel that does not suit the mode. */
static bool is_better_lowered(const miai_node *node, bool reproducible) {
    switch (node->op) {
    case MIAI_OP_DFT:
        return reproducible && scalar_fourier_is_direct(node);
    case MIAI_OP_LSTM:
    case MIAI_OP_GRU:
    case MIAI_OP_RNN:
        if (node->dtype == MIAI_F64) { /* the lowering is quicker, but gives other bits */
            return !reproducible;
        }
        return reproducible && node->shape[3] > (int64_t)MIAI_DOT_BLOCK * MIAI_DOT_GROUP; /* the kernel has one group */
    default:
        return false;
    }
}

/* Declining is cheap: the core wraps 16-bit float ops in Casts, and lowers BatchNormalization to ops that fuse. */
static bool supports(void *device, const miai_node *node) {
    if (node->op == MIAI_OP_MATMUL_COMPRESSED) {
        return takes_matmul_compressed(device, node);
    }
    if (!has_planner(node) || is_better_lowered(node, ((const cpu_device *)device)->host->reproducible)) {
        return false;
    }
    /* The paired and int16 kernels sum each score in one go, which is inaccurate for huge heads. */
    if (node->op == MIAI_OP_ATTENTION && !((const cpu_device *)device)->host->reproducible &&
        node->inputs[0]->shape[2] / node->attrs->q_num_heads > (int64_t)2 * SUM_BLOCK) {
        return false;
    }
    bool only_moves =
        node->family == MIAI_FAMILY_MOVEMENT || node->family == MIAI_FAMILY_SELECT || node->family == MIAI_FAMILY_CAST;
    return only_moves || !is_16_bit_float(node->inputs[0]->dtype);
}

static miai_status compile(void *device, const miai_graph *graph, miai_compiled *compiled, miai_error *error) {
    program *code;
    miai_status status = program_compile(device, graph, &code, error);
    if (status == MIAI_OK) {
        compiled->program = code;
        compiled->workspace_bytes = code->workspace_bytes;
        compiled->step_count = code->step_count;
    }
    return status;
}

static void release(void *device, void *code) {
    program_free(device, code);
}

static miai_status submit(void *device, const void *code, const miai_run_args *args, miai_error *error) {
    if (args->step_splits) {
        return program_split(device, code, args, error);
    }
    return program_run(device, code, args) ? MIAI_OK : MIAI_ERROR_CANCELLED;
}

static void describe_step(const void *code, size_t index, miai_step *described) {
    const step *known = ((const program *)code)->steps[index];
    described->kernel = known->kernel;
    described->nodes = known->nodes;
    described->node_count = known->node_count;
}

const miai_backend *miai_backend_entry(void) {
    static const miai_option options[] = {
        {"isa", "auto|avx512vnni|avx512|avxvnni|avx2|neondot|neon|portable", "the highest instruction set to use"},
        {"pairing", "auto|on|off", "whether GEMMs trade multiplications for additions"},
        {NULL, NULL, NULL},
    };
    static const miai_backend backend = {
        MIAI_BACKEND_HEADER,
        .name = "cpu",
        .description = "fused vector kernels on this processor",
        .options = options,
        .list_devices = list_devices,
        .open = open_device,
        .close = free,
        .supports = supports,
        .compile = compile,
        .release = release,
        .submit = submit,
        .describe_step = describe_step,
        .newer_dtypes = MIAI_DTYPE_BIT(MIAI_F64),
        .arithmetic_version = MIAI_ARITHMETIC_VERSION,
    };
    return &backend;
}
