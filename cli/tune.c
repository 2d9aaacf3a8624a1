/* ffk tune */
#include "cli/paths.h"
#include "cli/run_source.h"
#include "cli/session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_DEFAULT_TOKENS = 8192
};

typedef struct tune_state {
    const cli_options *options;
    cli_session session;
    cli_counts tokens;
    char cache[PATH_MAX];
} tune_state;

/* ---- The cache ------------------------------------------------------------------------------- */

static ffk_status make_parent_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return cli_fail_io("create the folder", path);
        *slash = '/';
    }
    return FFK_OK;
}

static ffk_status find_cache(tune_state *state) {
    const char *given = state->options->cache;
    if (given && snprintf(state->cache, sizeof state->cache, "%s", given) >= PATH_MAX)
        return CLI_FAIL(FFK_ERROR_INVALID, "--cache is longer than a path can be");
    if (!given && !cli_default_cache(state->cache, sizeof state->cache))
        return CLI_FAIL(FFK_ERROR_INVALID,
                        "neither XDG_CACHE_HOME nor HOME names a folder; give --cache");
    return given ? FFK_OK : make_parent_folders(state->cache);
}

static ffk_status open_cache(tune_state *state) {
    ffk_tuning_counts counts = {FFK_SIZED(ffk_tuning_counts)};
    CLI_TRY(find_cache(state));
    cli_field("cache", "%s", state->cache);
    if (!state->options->force)
        CLI_TRY(ffk_tuning_load(state->session.context, state->cache, &counts));
    if (counts.taken + counts.foreign + counts.stale + counts.damaged > 0)
        cli_field("entries",
                  "%" PRId64 " usable, %" PRId64 " for other cards, %" PRId64 " stale, %" PRId64
                  " damaged",
                  counts.taken, counts.foreign, counts.stale, counts.damaged);
    /* A file that cannot be written should fail before the measuring, not after it. */
    return ffk_tuning_save(state->session.context, state->cache);
}

/* ---- One shape ------------------------------------------------------------------------------- */

static cli_text time_text(double us) {
    cli_text result = {"-"};
    if (us > 0)
        snprintf(result.text, sizeof result.text, "%.*f", us < 1000 ? 2 : 0, us);
    return result;
}

static void print_row(int64_t tokens, const ffk_tune_result *result) {
    char note[64] = "";
    if (result->source == FFK_TUNE_KNOWN)
        snprintf(note, sizeof note, " (from the cache)");
    else if (result->source == FFK_TUNE_ONE_PLAN)
        snprintf(note, sizeof note, " (the only plan)");
    else if (result->rejected > 0)
        snprintf(note, sizeof note, " (%d failed or wrong)", (int)result->rejected);
    /* A long batch runs in chunks, and one chunk was timed. */
    const double chunks = (double)tokens / (double)result->tokens;
    cli_line(stdout, "%6" PRId64 " %9s %9s %9s %9s  %s%s", tokens,
             time_text(result->best_us * chunks).text,
             time_text(result->runner_up_us * chunks).text,
             time_text(result->untuned_us * chunks).text,
             time_text(result->cublaslt_us * chunks).text, result->kernels, note);
}

static void show_progress(const char *text) {
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\r%-40s\r", text);
}

static ffk_status tune_op(tune_state *state, const ffk_op *op, ffk_type type) {
    ffk_op_info info = {FFK_SIZED(ffk_op_info)};
    CLI_TRY(ffk_op_get_info(op, &info));
    (void)fputc('\n', stdout);
    char experts[48] = "";
    if (info.experts > 0)
        snprintf(experts, sizeof experts, "%d of %d experts of ", info.top_k, info.experts);
    cli_line(stdout,
             "%s%" PRId64 " x %" PRId64 ", %s weights, %s tokens. Microseconds per call:", experts,
             info.inputs, info.intermediate,
             cli_weight_types(info.gate_type, info.up_type, info.down_type).text,
             ffk_type_describe(type)->name);
    cli_line(stdout, "%6s %9s %9s %9s %9s  %s", "tokens", "winner", "runner-up", "untuned",
             "cublaslt", "the winner's kernels");
    for (int i = 0; i < state->tokens.count; i++) {
        const int64_t tokens = state->tokens.values[i];
        const ffk_view x = {FFK_SIZED(ffk_view), .type = type, .rows = tokens, .cols = info.inputs};
        const ffk_view y = {FFK_SIZED(ffk_view), .type = type, .rows = tokens,
                            .cols = info.outputs};
        const ffk_args args = {FFK_SIZED(ffk_args), .x = &x, .y = &y,
                               .residual = state->options->residual ? &y : NULL};
        ffk_tune_result result = {FFK_SIZED(ffk_tune_result)};
        char progress[64];
        snprintf(progress, sizeof progress, "tuning %d of %d...", i + 1, state->tokens.count);
        show_progress(progress);
        const ffk_status status = ffk_op_tune(op, state->session.stream, &args, &result);
        show_progress("");
        CLI_TRY(status);
        print_row(tokens, &result);
    }
    return ffk_tuning_save(state->session.context, state->cache);
}

/* `layer` is as --layer of `ffk run`. A CPU only checks that it loads. */
static ffk_status tune_layer(tune_state *state, int64_t layer) {
    cli_options options = *state->options;
    options.layer = layer;
    cli_run_source source;
    ffk_op *op = NULL;
    ffk_status status = cli_run_source_open(&options, &source);
    if (status == FFK_OK && state->session.info.device != FFK_DEVICE_CPU)
        status = cli_run_source_create(&source, state->session.stream, &op);
    if (op)
        status = tune_op(state, op, source.x.type);
    ffk_op_destroy(op);
    cli_run_source_close(&source);
    return status;
}

/* ---- A model --------------------------------------------------------------------------------- */

static bool same_shape(const ffk_layer_info *a, const ffk_layer_info *b) {
    return a->inputs == b->inputs && a->intermediate == b->intermediate &&
           a->outputs == b->outputs && a->gate_type == b->gate_type && a->up_type == b->up_type &&
           a->down_type == b->down_type && a->activation == b->activation &&
           a->experts == b->experts && a->shared_intermediate == b->shared_intermediate &&
           a->weight_bytes == b->weight_bytes;
}

/* `shapes` has room for every layer. */
static ffk_status tune_shapes(tune_state *state, const ffk_checkpoint *model, int64_t layers,
                              ffk_layer_info *shapes) {
    const ffk_load_options load = cli_load_options(state->options);
    int64_t count = 0;
    for (int64_t layer = 0; layer < layers; layer++) {
        ffk_layer_info *shape = &shapes[count];
        *shape = (ffk_layer_info){FFK_SIZED(ffk_layer_info)};
        const ffk_status status = ffk_checkpoint_get_layer_info(model, layer, &load, shape);
        /* One shard of a model starts late, and may start or end inside a layer. */
        if (status == FFK_ERROR_NOT_FOUND) {
            if (ffk_checkpoint_has_layer(model, layer))
                cli_note_broken_layer(layer);
            continue;
        }
        CLI_TRY(status);
        const ffk_layer_info *first = shapes;
        while (!same_shape(first, shape))
            first++;
        if (first != shape)
            continue;
        count++;
        CLI_TRY(tune_layer(state, layer));
    }
    if (count == 0)
        return CLI_FAIL(FFK_ERROR_NOT_FOUND, "%s holds no FFN to tune%s%s", state->options->model,
                        layers > 0 ? ": " : "", layers > 0 ? ffk_last_error() : "");
    return FFK_OK;
}

static ffk_status tune_model(tune_state *state, const ffk_checkpoint *model) {
    ffk_checkpoint_info info = {FFK_SIZED(ffk_checkpoint_info)};
    CLI_TRY(ffk_checkpoint_get_info(model, &info));
    ffk_layer_info *shapes = calloc((size_t)info.layers + 1, sizeof *shapes);
    const ffk_status status =
        shapes ? tune_shapes(state, model, info.layers, shapes) : CLI_OUT_OF_MEMORY();
    free(shapes);
    return status;
}

static ffk_status tune_all(tune_state *state, ffk_checkpoint **model) {
    const cli_session *session = &state->session;
    if (state->options->model)
        CLI_TRY(ffk_checkpoint_open(state->options->model, model));
    CLI_TRY(cli_session_open(&state->options->context, &state->session));
    cli_field("device", "%s, %s", cli_session_device(session).text, session->info.name);
    if (session->info.device != FFK_DEVICE_CPU)
        CLI_TRY(open_cache(state));
    CLI_TRY(*model ? tune_model(state, *model) : tune_layer(state, CLI_UNSET));
    if (session->info.device == FFK_DEVICE_CPU)
        cli_field("note", "a CPU has one plan for each call, so there is nothing to tune");
    return FFK_OK;
}

static ffk_status tune(const cli_options *options, bool *check_failed) {
    (void)check_failed;
    tune_state state = {.options = options, .tokens = options->token_list};
    for (int64_t tokens = 1; options->token_list.count == 0 && tokens <= MOST_DEFAULT_TOKENS;
         tokens *= 2)
        state.tokens.values[state.tokens.count++] = tokens;
    ffk_checkpoint *model = NULL;
    const ffk_status status = tune_all(&state, &model);
    ffk_checkpoint_close(model);
    cli_session_close(&state.session);
    return status;
}

static const cli_flag flags[] = {
    {CLI_FLAG_TOKEN_LIST, "tokens", "LIST",
     "batch sizes, such as 1,16,512 (1,2,4 and so on to 8192)"},
    {CLI_FLAG_CACHE, "cache", "FILE", "where results go (~/.cache/ffk/tuning.txt)"},
    {CLI_FLAG_FORCE, "force", NULL, "measure again what the cache already has"},
    {CLI_FLAG_EXPERT, "expert", "E", "tune one expert alone, not the routed layer"},
    {CLI_FLAG_ACTIVATION, "activation", "NAME", "such as silu, gelu_tanh or relu (the config's)"},
    {CLI_FLAG_NORM, "norm", NULL, "with the layer's RMSNorm before it"},
    {CLI_FLAG_RESIDUAL, "residual", NULL, "with a residual added after it"},
    {CLI_FLAG_QUANTIZE_ACTIVATIONS, "quantize-activations", NULL,
     "round activations as a W8A8 checkpoint says"},
    {0},
};

const cli_command cli_tune_command = {
    .name = "tune",
    .usage = "tune [MODEL] [OPTION]...",
    .description =
        "Finds the fastest kernels on this GPU for each shape of FFN in MODEL, or for a\n"
        "seeded 2048 x 768 expert, and saves them. A result serves batches down to just\n"
        "over half its size. 'ffk run' reads the default cache, and a program calls\n"
        "ffk_tuning_load(). Defaults are in parentheses.",
    .model = CLI_MODEL_OPTIONAL,
    .flags = flags,
    .run = tune,
};
