/* Load, run, free. From the top of the source tree: cc examples/minimal.c $(pkg-config --cflags --libs miai) */
#include <miai/miai.h>
#include <stdio.h>

int main(void) {
    float board[3][6][7] = {[2][0] = {1, 1, 1, 1, 1, 1, 1}}; /* empty: a stone would land in the bottom row */
    miai_tensor input = {"board", MIAI_F32, 4, {1, 3, 6, 7}, board};
    miai_error error = {0};

    miai_model *model = miai_model_load("examples/connect4/connect4.json", NULL, &error);
    miai_session *session = miai_session_new(model, NULL, &error);
    miai_context *context = miai_context_new(session, &error);
    if (miai_run(context, &input, 1, &error) == MIAI_OK) {
        const float *policy = miai_output(context, "policy")->data;
        printf("centre column: %.2f\n", policy[3]);
    } else {
        fprintf(stderr, "%s\n", error.message);
    }
    miai_context_free(context);
    miai_session_free(session);
    miai_model_free(model);
    return error.status != MIAI_OK;
}
