/* An engine that saves the input of a run whose output is not finite, and goes on. Arguments: MODEL FILE.npy */
#include <miai/tools.h>
#include <stdio.h>

int main(int count, char **words) {
    const miai_tensor bad = {"x", MIAI_F32, 1, {2}, (const float[]){4, -9}};
    const miai_tensor good = {"x", MIAI_F32, 1, {2}, (const float[]){4, 9}};
    miai_error error = {0};
    miai_model *model = count == 3 ? miai_model_load(words[1], NULL, &error) : NULL;
    miai_session *session = miai_session_new(model, NULL, &error);
    miai_context *context = miai_context_new(session, &error);
    bool done = miai_run(context, &bad, 1, &error) == MIAI_ERROR_NOT_FINITE && !miai_output(context, "y");
    puts(error.message);
    done = done && miai_tensor_save(&bad, words[2], NULL) == MIAI_OK && miai_run(context, &good, 1, NULL) == MIAI_OK;
    char *report = done ? miai_report_session(session, NULL) : NULL;
    if (report) {
        const float *y = miai_output(context, "y")->data;
        printf("%g %g\n%s\n", y[0], y[1], report);
    }
    miai_text_free(report);
    miai_context_free(context);
    miai_session_free(session);
    miai_model_free(model);
    return !done;
}
