#include "cli/quantize/modules.h"

#include "cli/paths.h"
#include "cli/terminal.h"

#include <ctype.h>
#include <string.h>

static const char stacked_block[] = "mlp.";

ffk_status cli_modules_open(const ffk_checkpoint *model, cli_modules *modules) {
    /* A head that is tied to the embeddings is a linear module with no tensor of its own. */
    *modules = (cli_modules){cli_family_find(model), json_object(), json_pack("[s]", "lm_head"),
                             json_object()};
    return modules->patterns && modules->ignored && modules->renamed ? FFK_OK : CLI_OUT_OF_MEMORY();
}

void cli_modules_close(cli_modules *modules) {
    json_decref(modules->patterns);
    json_decref(modules->ignored);
    json_decref(modules->renamed);
}

static ffk_status add_key(json_t *set, const char *key) {
    return json_object_set_new(set, key, json_true()) == 0 ? FFK_OK : CLI_OUT_OF_MEMORY();
}

/* Loaders match a pattern with their own name for a module. They put a language model under other
 * wrappers than its file does, and experts under other modules, so the pattern leaves both open. */
static ffk_status add_pattern(cli_modules *modules, const char *module) {
    static const char *const wrappers[] = {"model.", "language_model.", "model."};
    static const char start[] = "re:(model\\.)?(language_model\\.)?(model\\.)?";
    for (size_t i = 0; i < sizeof wrappers / sizeof wrappers[0]; i++)
        module += cli_starts_with(module, wrappers[i]) ? strlen(wrappers[i]) : 0;
    const char *experts = strstr(module, "experts.");
    const char *end = experts ? experts + strlen("experts.") : module + strlen(module);

    char pattern[sizeof start + 3 * sizeof(cli_name)];
    char *to = stpcpy(pattern, start);
    for (const char *from = module; from < end; from++) {
        if (*from == '.')
            to = stpcpy(to, "\\.");
        else if (!isdigit((unsigned char)*from) || (from > module && from[-1] != '.'))
            *to++ = *from;
        else {
            to = stpcpy(to, "\\d+");
            from += strspn(from, "0123456789") - 1;
        }
    }
    stpcpy(to, experts ? "" : "$");
    return add_key(modules->patterns, pattern);
}

/* The bytes of `name` up to and including the block in which transformers 5 stacks experts, or 0.
 */
static int through_block(const char *name) {
    const char *block = strstr(name, stacked_block);
    return block && block - name < CLI_NAME_BYTES / 2
               ? (int)(block - name) + (int)strlen(stacked_block)
               : 0;
}

static cli_name prefix_of(const char *name) {
    cli_name prefix;
    snprintf(prefix.text, sizeof prefix.text, "%.*s", through_block(name), name);
    return prefix;
}

const char *cli_modules_kept_name(const cli_modules *modules, const char *tensor, cli_name *room) {
    if (!json_object_get(modules->renamed, prefix_of(tensor).text))
        return tensor;
    const int bytes = through_block(tensor);
    snprintf(room->text, sizeof room->text, "%.*s%s%s", bytes - (int)strlen(stacked_block), tensor,
             modules->family.expert_block, tensor + bytes);
    return room->text;
}

static ffk_status name_expert(cli_modules *modules, const ffk_tensor *stack, int slot,
                              int64_t expert, cli_name *module) {
    if (modules->family.traits & FFK_TRAIT_ROUTED && !modules->family.expert_block)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: tensor '%s' stacks its experts, and transformers reads those of %s in "
                        "no other form",
                        stack->file, stack->name, modules->family.model_type);
    if (!modules->family.expert_block)
        return CLI_FAIL(
            FFK_ERROR_UNSUPPORTED,
            "%s: tensor '%s' stacks its experts, and ffk does not know what this family "
            "calls them one by one; save the model with save_original_format=True",
            stack->file, stack->name);
    if (through_block(stack->name) > 0)
        CLI_TRY(add_key(modules->renamed, prefix_of(stack->name).text));
    cli_name room;
    const char *name = cli_modules_kept_name(modules, stack->name, &room);
    snprintf(module->text, CLI_NAME_BYTES, "%.*s.%" PRId64 ".%s", (int)(strrchr(name, '.') - name),
             name, expert, modules->family.expert_modules[slot]);
    return FFK_OK;
}

ffk_status cli_modules_add(cli_modules *modules, const ffk_tensor *tensor, int slot, int64_t expert,
                           cli_name *module) {
    const char *dot = strrchr(tensor->name, '.');
    if (!dot || strlen(tensor->name) > CLI_NAME_BYTES / 2)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED, "%s: no module can be named after tensor '%s'",
                        tensor->file, tensor->name);
    if (tensor->rank == 3)
        CLI_TRY(name_expert(modules, tensor, slot, expert, module));
    else
        snprintf(module->text, CLI_NAME_BYTES, "%.*s", (int)(dot - tensor->name), tensor->name);
    return add_pattern(modules, module->text);
}

/* Loaders of FP8, and vLLM, take every linear module for quantised unless the config lists it. */
ffk_status cli_modules_keep(cli_modules *modules, const ffk_tensor *tensor) {
    static const char suffix[] = ".weight";
    if (tensor->rank != 2 || !cli_ends_with(tensor->name, suffix) ||
        strcmp(tensor->name, "lm_head.weight") == 0)
        return FFK_OK;
    /* transformers splits Kimi's fused attention as it loads, and then knows no listed name. */
    if (cli_starts_with(tensor->name, "vision_tower.") && strstr(tensor->name, ".0.wqkv.") &&
        json_array_append_new(modules->ignored, json_string("model.vision_tower")) != 0)
        return CLI_OUT_OF_MEMORY();
    json_t *module = json_stringn(tensor->name, strlen(tensor->name) - strlen(suffix));
    return json_array_append_new(modules->ignored, module) == 0 ? FFK_OK : CLI_OUT_OF_MEMORY();
}

json_t *cli_modules_targets(const cli_modules *modules) {
    json_t *targets = json_array();
    for (void *at = json_object_iter(modules->patterns); at && targets;
         at = json_object_iter_next(modules->patterns, at)) {
        if (json_array_append_new(targets, json_string(json_object_iter_key(at))) != 0) {
            json_decref(targets);
            targets = NULL;
        }
    }
    return targets;
}
