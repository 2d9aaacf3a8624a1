/* ffk inspect */
#include "cli/options.h"
#include "cli/session.h"

#include <ffk/checkpoint.h>

#include <string.h>

enum {
    NOTE_BYTES = 1024,
    ROW_BYTES = 2048
};

#define ROW_FORMAT "%7s  %7s  %12s  %-20s  %-14s  %9s  %s"

static cli_text number(int64_t value) {
    cli_text result;
    snprintf(result.text, sizeof result.text, "%" PRId64, value);
    return result;
}

static bool is_gguf(const ffk_checkpoint_info *info) {
    return strcmp(info->format, "gguf") == 0;
}

static void print_summary(const char *path, const ffk_checkpoint_info *info) {
    cli_field("model", "%s", path);
    cli_field("format", "%s, %s in %s, %s", info->format, cli_count(info->tensors, "tensor").text,
              cli_count(info->files, "file").text, cli_bytes(info->tensor_bytes).text);
    if (info->architecture)
        cli_field("config", "%s", info->architecture);
    else
        cli_field("config", "%s", info->config || is_gguf(info) ? "names no architecture" : "none");
    if (info->quantization)
        cli_field("scheme", "%s", info->quantization);
}

static ffk_status describe_expert(const ffk_checkpoint *checkpoint, int64_t index, int32_t expert,
                                  ffk_layer_info *info) {
    const ffk_load_options options = {FFK_SIZED(ffk_load_options), .part = FFK_PART_ONE_EXPERT,
                                      .expert = expert};
    return ffk_checkpoint_get_layer_info(checkpoint, index, &options, info);
}

/* Such a layer gets the reason as its row, and the others are still shown: a GGUF file mixes types,
 * and one shard of a model may end inside a layer. */
static bool is_refusal(ffk_status status) {
    return status == FFK_ERROR_NOT_FOUND || status == FFK_ERROR_UNSUPPORTED ||
           status == FFK_ERROR_CORRUPT;
}

/* What the rows so far add up to. */
typedef struct summary {
    const ffk_context *context;
    bool gguf, assumed;
    int64_t bytes, layers;
    ffk_status fault; /* The first, which decides the exit status once the table is complete. */
    char reason[NOTE_BYTES];
} summary;

static void note_fault(summary *total, ffk_status status) {
    if (total->fault != FFK_OK)
        return;
    total->fault = status;
    snprintf(total->reason, sizeof total->reason, "%s", ffk_last_error());
}

/* Of the experts that load, in a layer that does not load as a whole. */
static ffk_status add_up_experts(const ffk_checkpoint *checkpoint, int64_t index, int32_t experts,
                                 int64_t *bytes) {
    *bytes = 0;
    for (int32_t expert = 0; expert < experts; expert++) {
        ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
        const ffk_status status = describe_expert(checkpoint, index, expert, &info);
        if (status == FFK_OK)
            *bytes += info.weight_bytes;
        else if (!is_refusal(status))
            return status;
    }
    return FFK_OK;
}

/* How the whole layer runs. The note gives its routing, or the reason why it does not run. */
typedef struct verdict {
    ffk_support support;
    int64_t bytes;
    char note[NOTE_BYTES];
} verdict;

static ffk_status judge(const ffk_checkpoint *checkpoint, int64_t index, int32_t experts,
                        verdict *found, summary *total) {
    ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
    const bool whole = ffk_checkpoint_get_layer_info(checkpoint, index, NULL, &info) == FFK_OK;
    const ffk_status status =
        ffk_checkpoint_query_layer(checkpoint, total->context, index, NULL, &found->support);
    if (status != FFK_OK && !is_refusal(status))
        return status;
    if (status != FFK_OK)
        note_fault(total, status);
    if (found->support == FFK_SUPPORT_NONE)
        snprintf(found->note, NOTE_BYTES, "  %s(%s)",
                 whole && experts > 0 && !info.router_name ? "routing unknown " : "",
                 ffk_last_error());
    else if (info.shared_intermediate > 0)
        snprintf(found->note, NOTE_BYTES, "  top %d, shared %" PRId64, info.top_k,
                 info.shared_intermediate);
    else if (experts > 0)
        snprintf(found->note, NOTE_BYTES, "  top %d", info.top_k);
    found->bytes = info.weight_bytes;
    return whole ? FFK_OK : add_up_experts(checkpoint, index, experts, &found->bytes);
}

static bool is_w8a8(const ffk_layer_info *info) {
    const ffk_type_info *type = ffk_type_describe(info->up_type);
    return info->quantized_input_type && type->needs_scales && type->code_bits == 8;
}

/* Writes every column but the layer's number, and adds the layer's size to `total`. */
static ffk_status format_layer(const ffk_checkpoint *checkpoint, int64_t index,
                               ffk_layer_info first, char row[ROW_BYTES], summary *total) {
    static const char *const kernels[] = {[FFK_SUPPORT_NONE] = "refused",
                                          [FFK_SUPPORT_GENERIC] = "generic",
                                          [FFK_SUPPORT_FAST] = "fast"};
    verdict found = {0};
    CLI_TRY(judge(checkpoint, index, first.experts, &found, total));
    total->bytes += found.bytes;
    total->layers++;
    total->assumed |= first.activation_assumed;
    char activation[32];
    snprintf(activation, sizeof activation, "%s%s",
             first.activation ? ffk_activation_name(first.activation) : "unknown",
             first.activation_assumed ? "?" : "");
    snprintf(row, ROW_BYTES, ROW_FORMAT "%s%s%s", first.experts ? number(first.experts).text : "-",
             number(first.inputs).text, number(first.intermediate).text,
             cli_weight_types(first.gate_type, first.up_type, first.down_type).text, activation,
             cli_bytes(found.bytes).text, kernels[found.support],
             first.gate_type ? "" : "  no gate", is_w8a8(&first) ? "  W8A8" : "", found.note);
    return FFK_OK;
}

static void print_rows(int64_t first, int64_t last, const char *row) {
    char range[48];
    if (first == last)
        snprintf(range, sizeof range, "%" PRId64, first);
    else
        snprintf(range, sizeof range, "%" PRId64 "-%" PRId64, first, last);
    if (*row)
        cli_line(stdout, "%-8s %s", range, row);
}

static ffk_status format_row(const ffk_checkpoint *checkpoint, int64_t index, char row[ROW_BYTES],
                             summary *total) {
    if (!ffk_checkpoint_has_layer(checkpoint, index)) {
        snprintf(row, ROW_BYTES, "no FFN in these files");
        return FFK_OK;
    }
    ffk_layer_info layer = {FFK_SIZED(ffk_layer_info)};
    const ffk_status status = describe_expert(checkpoint, index, 0, &layer);
    if (!is_refusal(status))
        return status == FFK_OK ? format_layer(checkpoint, index, layer, row, total) : status;
    snprintf(row, ROW_BYTES, "refused: %s", ffk_last_error());
    if (status != FFK_ERROR_UNSUPPORTED || !total->gguf)
        note_fault(total, status);
    return FFK_OK;
}

/* Neighbours that look alike share a row. */
static ffk_status print_layers(const ffk_checkpoint *checkpoint, const ffk_checkpoint_info *info,
                               const cli_session *session) {
    cli_line(stdout, "%-8s " ROW_FORMAT, "layers", "experts", "hidden", "intermediate", "weights",
             "activation", "per layer", "kernels");
    char previous[ROW_BYTES] = "";
    int64_t first = 0;
    summary total = {.context = session->context, .gguf = is_gguf(info)};
    for (int64_t index = 0; index < info->layers; index++) {
        char row[ROW_BYTES] = "";
        CLI_TRY(format_row(checkpoint, index, row, &total));
        if (strcmp(row, previous) != 0) {
            print_rows(first, index - 1, previous);
            memcpy(previous, row, sizeof row);
            first = index;
        }
    }
    print_rows(first, info->layers - 1, previous);
    cli_field("total", "%s of FFN weights in %s", cli_bytes(total.bytes).text,
              cli_count(total.layers, "layer").text);
    cli_field("device", "%s, %s", cli_session_device(session).text, session->info.name);
    if (total.assumed)
        cli_field("note", "no config names the activation, so SiLU is assumed");
    return total.fault == FFK_OK ? FFK_OK : ffk_set_last_error(total.fault, total.reason);
}

static ffk_status print_tensors(const ffk_checkpoint *checkpoint, int64_t count) {
    cli_line(stdout, "%-8s %-22s %9s  %s", "type", "shape", "size", "name");
    for (int64_t index = 0; index < count; index++) {
        ffk_tensor tensor = {FFK_SIZED(ffk_tensor)};
        CLI_TRY(ffk_checkpoint_get_tensor(checkpoint, index, &tensor));
        char shape[ROW_BYTES] = "scalar";
        size_t used = 0;
        for (int32_t i = 0; i < tensor.rank && used < sizeof shape; i++)
            used += (size_t)snprintf(shape + used, sizeof shape - used, "%s%" PRId64,
                                     i ? " x " : "", tensor.shape[i]);
        cli_line(stdout, "%-8s %-22s %9s  %s", tensor.dtype, shape, cli_bytes(tensor.bytes).text,
                 tensor.name);
    }
    return FFK_OK;
}

static ffk_status print_checkpoint(const ffk_checkpoint *checkpoint, const cli_options *options) {
    ffk_checkpoint_info info = {FFK_SIZED(ffk_checkpoint_info)};
    CLI_TRY(ffk_checkpoint_get_info(checkpoint, &info));
    print_summary(options->model, &info);
    ffk_layer_info none = {FFK_SIZED(ffk_layer_info)};
    if (info.layers == 0 && describe_expert(checkpoint, 0, 0, &none) != FFK_OK)
        cli_field("layers", "none: %s", ffk_last_error());
    /* Tensors come first, so that they can be seen in a model whose layers are refused. */
    if (options->tensors || info.layers == 0) {
        putchar('\n');
        CLI_TRY(print_tensors(checkpoint, info.tensors));
    }
    if (info.layers == 0)
        return FFK_OK;
    putchar('\n');
    cli_session session = {0};
    ffk_status status = cli_session_open(&options->context, &session);
    if (status == FFK_OK)
        status = print_layers(checkpoint, &info, &session);
    cli_session_close(&session);
    return status;
}

static ffk_status inspect(const cli_options *options, bool *check_failed) {
    (void)check_failed;
    ffk_checkpoint *checkpoint = NULL;
    CLI_TRY(ffk_checkpoint_open(options->model, &checkpoint));
    ffk_status status = print_checkpoint(checkpoint, options);
    ffk_checkpoint_close(checkpoint);
    return status;
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .usage = "inspect MODEL [OPTION]...",
    .description =
        "Shows the FFN layers of MODEL, a Hugging Face folder or a .safetensors or .gguf\n"
        "file, with their shapes, formats and sizes, and says of each whether it runs on\n"
        "fast or generic kernels, or why it does not run. It reads no weights.",
    .model = CLI_MODEL_REQUIRED,
    .flags = (const cli_flag[]){{CLI_FLAG_TENSORS, "tensors", NULL, "also list every tensor"}, {0}},
    .run = inspect,
};
