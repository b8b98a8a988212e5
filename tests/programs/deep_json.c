/* deep_json MODEL SAVED: on a thread with 128 KiB of stack, loads a model, prints its metadata and its report, and
 * saves it twice. */
#include <miai/tools.h>
#include <pthread.h>
#include <stdio.h>

static miai_error error;

static void *work(void *words) {
    char **paths = words;
    miai_model *model = miai_model_load(paths[1], NULL, &error);
    char *report = miai_report_model(model, &error);
    if (report && miai_model_save(model, paths[2], &error) == MIAI_OK &&
        miai_model_save(model, paths[2], &error) == MIAI_OK) {
        printf("%s\n%s\n", miai_model_metadata_json(model), report);
    }
    miai_text_free(report);
    miai_model_free(model);
    return NULL;
}

int main(int count, char **words) {
    pthread_attr_t small;
    pthread_t thread;
    if (count != 3 || pthread_attr_init(&small) != 0 || pthread_attr_setstacksize(&small, 128 << 10) != 0 ||
        pthread_create(&thread, &small, work, words) != 0 || pthread_join(thread, NULL) != 0) {
        return 2;
    }
    fputs(error.message, stderr);
    return error.status != MIAI_OK;
}
