/*
 * For test_weights.py: a program that uses a KataGo network through the C API, one command a line, so that the test can
 * look at its memory and change the model's file in between. It answers each with "ok", a checksum, or the error.
 */
#include <math.h>
#include <miai/backend.h>
#include <miai/tools.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PLANES 22
#define GLOBALS 19
#define RACERS 4

typedef struct player {
    miai_context *context;
    size_t batch;
    size_t side;
    uint64_t checksum;
    miai_error error;
} player;

static miai_config *config;
static miai_model *model;

/* A backend that looks at weights before it decides, and finds none to its liking. */
static bool picky_supports(void *device, const miai_node *node) {
    (void)device;
    return node->op == MIAI_OP_MATMUL && node->inputs[1]->data && isnan(*(const float *)node->inputs[1]->data);
}

static miai_status picky_run(void *device, const miai_node *node, const void *const *inputs, void *output,
                             miai_error *error) {
    (void)device, (void)node, (void)inputs, (void)output, (void)error;
    abort();
}

static const miai_backend picky = {MIAI_BACKEND_HEADER, .name = "picky", .supports = picky_supports,
                                   .run_node = picky_run};

static uint64_t add_output(uint64_t sum, const miai_tensor *output) {
    for (size_t i = 0; i < miai_shape_count(output->rank, output->shape) * sizeof(float); i++) {
        sum = sum * 1000003 + ((const uint8_t *)output->data)[i];
    }
    return sum;
}

static void play(player *who) {
    size_t points = who->side * who->side;
    size_t count = who->batch * PLANES * (points + GLOBALS);
    float *features = malloc(count * sizeof *features);
    if (!features) {
        abort();
    }
    for (size_t i = 0; i < count; i++) {
        features[i] = i / points % PLANES == 0 || i * i % 47 == 3 ? 1.0F : 0.0F;
    }
    int64_t batch = (int64_t)who->batch;
    int64_t side = (int64_t)who->side;
    miai_tensor inputs[] = {{"spatial", MIAI_F32, 4, {batch, PLANES, side, side}, features},
                            {"global", MIAI_F32, 2, {batch, GLOBALS}, features + points}};
    if (miai_run(who->context, inputs, 2, &who->error) == MIAI_OK) {
        who->checksum =
            add_output(add_output(1, miai_output(who->context, "policy")), miai_output(who->context, "value"));
    }
    free(features);
}

static void open_session(player *who) {
    miai_context_free(who->context);
    miai_session *session = miai_session_new(model, config, &who->error);
    who->context = miai_context_new(session, &who->error);
    miai_session_free(session);
}

static void *play_alone(void *user) {
    player *who = user;
    open_session(who);
    play(who);
    miai_context_free(who->context);
    return NULL;
}

/* Sessions of one model that all plan at once. Their checksums must agree. */
static void race(player *result) {
    player racers[RACERS];
    pthread_t threads[RACERS];
    for (size_t i = 0; i < RACERS; i++) {
        racers[i] = (player){.batch = result->batch, .side = result->side};
        if (pthread_create(&threads[i], NULL, play_alone, &racers[i]) != 0) {
            abort();
        }
    }
    for (size_t i = 0; i < RACERS; i++) {
        pthread_join(threads[i], NULL);
        result->error = racers[i].error.status ? racers[i].error : result->error;
        result->checksum = i == 0 || racers[i].checksum == result->checksum ? racers[i].checksum : 0;
    }
}

static void obey(player *who, const char *command, const char *first, const char *second) {
    who->batch = strtoul(first, NULL, 10);
    who->side = strtoul(second, NULL, 10);
    if (strcmp(command, "set") == 0) {
        (void)miai_config_set(config, first, second, &who->error);
    } else if (strcmp(command, "load") == 0) {
        model = miai_model_load(first, config, &who->error);
    } else if (strcmp(command, "free") == 0) {
        miai_model_free(model);
        model = NULL;
    } else if (strcmp(command, "save") == 0) {
        (void)miai_model_save(model, first, &who->error);
    } else if (strcmp(command, "session") == 0) {
        open_session(who);
    } else if (strcmp(command, "run") == 0) {
        play(who);
    } else if (strcmp(command, "race") == 0) {
        race(who);
    } else {
        abort();
    }
}

int main(void) {
    config = miai_config_new(NULL);
    if (miai_config_add_backend(config, &picky, NULL) != MIAI_OK) {
        abort();
    }
    player who = {0};
    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        char *rest = NULL;
        const char *command = strtok_r(line, "\t\n", &rest);
        const char *first = strtok_r(NULL, "\t\n", &rest);
        const char *second = strtok_r(NULL, "\t\n", &rest);
        who = (player){.context = who.context};
        obey(&who, command ? command : "", first ? first : "", second ? second : "");
        if (who.error.status != MIAI_OK) {
            printf("%s\n", who.error.message);
        } else if (who.checksum) {
            printf("%llx\n", (unsigned long long)who.checksum);
        } else {
            printf("ok\n");
        }
        (void)fflush(stdout);
    }
    miai_context_free(who.context);
    miai_model_free(model);
    miai_config_free(config);
    return 0;
}
