// Calls from several threads. A thread prints nothing; its results are printed in order once it has ended.
#include "client.h"

#include <semaphore.h>
#include <thread>
#include <unistd.h>

constexpr int THREADS = 6;
static const char *const INPUT_NAMES[] = {"x", "y"};

template <typename Work> static void in_threads(Work work) {
    double results[THREADS];
    std::thread threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        threads[i] = std::thread([&, i] { results[i] = work(i); });
    }
    for (int i = 0; i < THREADS; i++) {
        threads[i].join();
        printf("thread %d: %.0f\n", i, results[i]);
    }
}

// Runs affine.onnx, and returns a weighted sum of the output, which is exact.
static double run_and_add_up(OrtSession *session, const OrtRunOptions *options, int64_t batch, float first) {
    Value x = counting({batch, 3}, first), output;
    const OrtValue *inputs[] = {x, x};
    const char *name = batch % 2 ? "sum" : "negated";
    MUST(Run(session, options, INPUT_NAMES, inputs, 2, &name, 1, output.out()));
    double total = 0;
    for (int64_t i = 0; i < batch * 3; i++) {
        total += floats_of(output)[i] * (i + 1.0);
    }
    return total;
}

SCENARIO(one_session_in_many_threads) {
    Model model("affine.onnx", session_options(2));
    Owned<OrtRunOptions> shared;
    MUST(CreateRunOptions(shared.out()));
    in_threads([&](int thread) {
        double total = 0;
        for (int run = 0; run < 40; run++) {
            total += run_and_add_up(model, shared, 1 + (thread + run) % 7, 100 * thread + run);
        }
        return total;
    });
}

SCENARIO(a_session_in_each_thread) {
    Owned<OrtSessionOptions> shared = session_options();
    in_threads([&](int thread) {
        double total = 0;
        for (int round = 0; round < 3; round++) {
            total += run_and_add_up(Model("affine.onnx", shared), nullptr, thread + 1, round);
        }
        return total;
    });
}

SCENARIO(terminating_a_run_in_progress) {
    Model model("slow.onnx");
    Owned<OrtRunOptions> options;
    MUST(CreateRunOptions(options.out()));
    Value many_rows = zeros({16384, 64});
    show_run("before", model, {"x"}, {counting({1, 64})}, {"y"}, options);
    std::thread stopper([&] {
        usleep(50 * 1000); // the run would take 80 GFLOP
        MUST(RunOptionsSetTerminate(options));
    });
    const char *input_name = "x", *output_name = "y";
    const OrtValue *input = many_rows;
    Value output;
    report("terminated", api->Run(model, options, &input_name, &input, 1, &output_name, 1, output.out()));
    SHOW(output != nullptr);
    stopper.join();
    MUST(RunOptionsUnsetTerminate(options));
    show_run("after", model, {"x"}, {counting({1, 64})}, {"y"}, options);
}

namespace {
// One call of RunAsync, with all that must stay alive until its callback.
struct Request {
    Request(int64_t batch, float first) : x(counting({batch, 3}, first)) {
        sem_init(&done, 0, 0);
    }
    ~Request() {
        sem_destroy(&done);
    }
    static void finish(void *user, OrtValue **outputs, size_t count, OrtStatus *status) {
        Request *self = static_cast<Request *>(user);
        self->same_array = outputs == self->outputs;
        self->count = count;
        self->code = code_of(status);
        self->on_callers_thread = std::this_thread::get_id() == self->caller;
        sem_post(&self->done);
    }
    void start(OrtSession *session, const OrtRunOptions *options = nullptr) {
        MUST(RunAsync(session, options, INPUT_NAMES, inputs, 2, output_names, 2, outputs, finish, this));
    }
    void wait_and_show(const char *label) {
        sem_wait(&done);
        printf("%s: %s, %zu outputs, the caller's array %d, the caller's thread %d\n", label, code, count, same_array,
               on_callers_thread);
        for (OrtValue *output : outputs) {
            SHOW(output);
            api->ReleaseValue(output);
        }
    }

    Value x;
    const OrtValue *inputs[2] = {x, x};
    const char *output_names[2] = {"sum", "negated"};
    OrtValue *outputs[2] = {};
    std::thread::id caller = std::this_thread::get_id();
    sem_t done;
    const char *code = nullptr;
    size_t count = 0;
    bool same_array = false, on_callers_thread = false;
};
} // namespace

SCENARIO(asynchronous_runs) {
    Model model("affine.onnx", session_options(3));
    Request requests[] = {{1, 1}, {2, 10}, {3, 20}, {2, 30}, {1, 40}, {4, 50}};
    const int64_t shape[] = {2, 3};
    MUST(CreateTensorAsOrtValue(default_allocator(), shape, 2, FLOAT, &requests[1].outputs[0]));
    const OrtValue *given = requests[1].outputs[0];
    for (Request &request : requests) {
        request.start(model);
    }
    show_affine_run("meanwhile", model);
    requests[0].wait_and_show("request");
    sem_wait(&requests[1].done);
    SHOW(requests[1].outputs[0] == given);
    sem_post(&requests[1].done);
    for (int i = 1; i < 6; i++) {
        requests[i].wait_and_show("request");
    }
}

SCENARIO(wrong_asynchronous_runs) {
    Model model("affine.onnx", session_options(2));
    Request unknown(1, 1), terminated(1, 1), good(1, 1);
    unknown.output_names[1] = "z";
    unknown.start(model);
    unknown.wait_and_show("an unknown output");

    Owned<OrtRunOptions> options;
    MUST(CreateRunOptions(options.out()));
    MUST(RunOptionsSetTerminate(options));
    terminated.start(model, options);
    terminated.wait_and_show("terminated");
    good.start(model);
    good.wait_and_show("afterwards");
}
