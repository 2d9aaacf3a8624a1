#include "cli/quantize/gguf_rope.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Far above any real head, and small enough for a table of factors to cost nothing. */
enum {
    MOST_ROTATED = 1 << 16
};

typedef struct rope {
    const json_t *stated; /* rope_scaling, or the rope_parameters of transformers 5; or NULL. */
    const char *type;
    double base, trained_context;
    int64_t pairs;    /* That are rotated in each head. */
    double magnitude; /* Multiplies both the cosines and the sines. */
} rope;

static const char *type_of(const json_t *stated) {
    const json_t *type = json_object_get(stated, "rope_type");
    if (!type)
        type = json_object_get(stated, "type");
    return !type ? "default" : json_is_string(type) ? json_string_value(type) : "not a string";
}

static double required(cli_keys *keys, const rope *self, const char *setting) {
    const double value = cli_keys_number(keys, self->stated, setting, 0);
    if (value == 0)
        cli_keys_refuse(keys, "rope_scaling", "is '%s', but has no %s", self->type, setting);
    return value;
}

/* A tensor of a divisor for each frequency, which the caller fills. NULL after a failure. */
static float *add_factors(cli_keys *keys, const rope *self, int slot, const char *name) {
    if (!(keys->family.traits & FFK_TRAIT_ROPE_FACTORS))
        cli_keys_refuse(keys, "rope_scaling", "is '%s', which that architecture lacks", self->type);
    if (self->pairs < 1)
        cli_keys_refuse(keys, "rope_scaling", "is '%s', but it has no head size", self->type);
    if (keys->status != FFK_OK)
        return NULL;
    float *factors = keys->rope_factors[slot] = calloc((size_t)self->pairs, sizeof *factors);
    const ffk_tensor tensor = {FFK_SIZED(ffk_tensor),
                               .name = name,
                               .type = FFK_TYPE_F32,
                               .rank = 1,
                               .shape = &self->pairs,
                               .data = factors,
                               .bytes = self->pairs * (int64_t)sizeof *factors};
    keys->status = factors ? ffk_writer_add_tensor(keys->writer, &tensor) : CLI_OUT_OF_MEMORY();
    return factors;
}

static void write_linear(cli_keys *keys, rope *self) {
    cli_keys_set_text(keys, "rope.scaling.type", self->type);
    cli_keys_set_real(keys, "rope.scaling.factor", required(keys, self, "factor"));
}

static void write_yarn(cli_keys *keys, rope *self) {
    static const struct {
        const char *setting;
        double value; /* llama.cpp's, with 0 for none. */
    } fixed[] = {
        {"beta_fast", 32}, {"beta_slow", 1}, {"attention_factor", 0}, {"mscale_all_dim", 0}};
    for (size_t i = 0; i < sizeof fixed / sizeof fixed[0]; i++) {
        const double value = json_number_value(json_object_get(self->stated, fixed[i].setting));
        if (value != 0 && value != fixed[i].value)
            cli_keys_refuse(keys, fixed[i].setting, "is %g, which llama.cpp's YaRN ignores", value);
    }
    if (json_is_false(json_object_get(self->stated, "truncate")))
        cli_keys_refuse(keys, "truncate", "is false, which llama.cpp's YaRN ignores");
    write_linear(keys, self);
    cli_keys_set_count(keys, "rope.scaling.original_context_length", self->trained_context);
}

/* A pair that turns often within the trained context keeps its frequency, one that turns rarely is
 * slowed by the whole factor, and those between get a blend. */
static void write_llama3(cli_keys *keys, rope *self) {
    const double factor = required(keys, self, "factor");
    const double few = required(keys, self, "low_freq_factor");
    const double many = required(keys, self, "high_freq_factor");
    if (keys->family.traits & FFK_TRAIT_PARTIAL_ROPE)
        cli_keys_refuse(keys, "rope_scaling", "is 'llama3', which that architecture lacks");
    float *factors = add_factors(keys, self, 0, "rope_freqs.weight");
    for (int64_t i = 0; factors && i < self->pairs; i++) {
        const double frequency = pow(self->base, -(double)i / (double)self->pairs);
        const double turns = self->trained_context * frequency / (2 * M_PI);
        const double kept = turns <= few ? 0 : turns >= many ? 1 : (turns - few) / (many - few);
        factors[i] = (float)(1 / (kept + (1 - kept) / factor));
    }
}

static void write_longrope(cli_keys *keys, rope *self) {
    static const char *const lists[] = {"short_factor", "long_factor"};
    static const char *const tensors[] = {"rope_factors_short.weight", "rope_factors_long.weight"};
    for (int slot = 0; slot < 2; slot++) {
        const json_t *list = json_object_get(self->stated, lists[slot]);
        float *factors = add_factors(keys, self, slot, tensors[slot]);
        bool usable = (int64_t)json_array_size(list) == self->pairs;
        for (int64_t i = 0; factors && usable && i < self->pairs; i++) {
            factors[i] = (float)json_number_value(json_array_get(list, (size_t)i));
            usable = isnormal(factors[i]);
        }
        if (!usable)
            cli_keys_refuse(keys, lists[slot], "is not a list of %" PRId64 " factors", self->pairs);
    }
    const double context = cli_keys_number(keys, keys->settings, "max_position_embeddings", 1);
    const double stretch =
        cli_keys_number(keys, self->stated, "factor", context / self->trained_context);
    const double usual = stretch > 1 ? sqrt(1 + log(stretch) / log(self->trained_context)) : 1;
    self->magnitude *= cli_keys_number(keys, self->stated, "attention_factor", usual);
    cli_keys_set_count(keys, "rope.scaling.original_context_length", self->trained_context);
}

static const struct {
    const char *type;
    void (*write)(cli_keys *keys, rope *self); /* NULL if there is nothing to write. */
} scalings[] = {
    {"default", NULL},
    {"dynamic", NULL}, /* It starts only past max_position_embeddings, where the context ends. */
    {"linear", write_linear},
    {"yarn", write_yarn},
    {"llama3", write_llama3},
    {"longrope", write_longrope},
    {"su", write_longrope},
};

static void write_scaling(cli_keys *keys, rope *self) {
    /* The first Phi-3 configs called their LongRoPE "yarn". */
    if (keys->family.traits & FFK_TRAIT_PARTIAL_ROPE && strcmp(self->type, "yarn") == 0)
        self->type = "longrope";
    for (size_t i = 0; i < sizeof scalings / sizeof scalings[0]; i++) {
        if (strcmp(scalings[i].type, self->type) != 0)
            continue;
        if (scalings[i].write)
            scalings[i].write(keys, self);
        return;
    }
    cli_keys_refuse(keys, "rope_scaling", "is '%s', which llama.cpp lacks", self->type);
}

/* A setting that transformers 5 keeps among the rotary ones, and earlier versions beside them. */
static double moved(cli_keys *keys, const json_t *stated, const char *setting, double absent) {
    return cli_keys_number(keys, stated, setting,
                           cli_keys_number(keys, keys->settings, setting, absent));
}

static double local_base(cli_keys *keys, const json_t *stated) {
    if (strcmp(type_of(stated), "default") != 0)
        cli_keys_refuse(keys, "rope_parameters",
                        "scales sliding_attention, which llama.cpp does not");
    const double old = cli_keys_number(keys, keys->settings, "rope_local_base_freq", 0);
    return cli_keys_number(keys, stated, "rope_theta", old);
}

void cli_write_rope(cli_keys *keys, double score_factor) {
    const json_t *settings = keys->settings, *scaling = json_object_get(settings, "rope_scaling");
    const json_t *parameters = json_object_get(settings, "rope_parameters");
    const bool local = keys->family.traits & FFK_TRAIT_LOCAL_ROPE;
    const double window_base =
        local ? local_base(keys, json_object_get(parameters, "sliding_attention")) : 0;
    cli_keys_set_real(keys, "rope.freq_base_swa", window_base);
    if (local)
        parameters = json_object_get(parameters, "full_attention");
    rope self = {.stated = json_object_size(scaling) ? scaling : parameters,
                 .magnitude = sqrt(score_factor)};
    self.type = type_of(self.stated);
    /* As in transformers: rope_scaling replaces rope_parameters, but only amends Gemma 3's. */
    self.base = cli_keys_number(keys, self.stated, "rope_theta",
                                moved(keys, local ? parameters : NULL, "rope_theta", 1e4));
    /* The window was left out then, so llama.cpp rotates every layer as a full one. */
    if (local && keys->only_windows) {
        self.type = "default";
        self.base = window_base;
    }
    const double context = cli_keys_number(keys, keys->settings, "max_position_embeddings", 1);
    self.trained_context = cli_keys_number(
        keys, settings, "original_max_position_embeddings",
        cli_keys_number(keys, self.stated, "original_max_position_embeddings", context));

    const double share = moved(keys, self.stated, "partial_rotary_factor", 1);
    const double rotated = floor((double)keys->head_size * share);
    if (share > 1 || (share < 1 && !(keys->family.traits & FFK_TRAIT_PARTIAL_ROPE)))
        cli_keys_refuse(keys, "partial_rotary_factor", "is %g, which that architecture lacks",
                        share);
    if (rotated > MOST_ROTATED)
        cli_keys_refuse(keys, "head size", "passes the limit of %d", MOST_ROTATED);
    if (keys->status != FFK_OK)
        return;
    self.pairs = (int64_t)rotated / 2;
    cli_keys_set_count(keys, "rope.dimension_count", rotated);
    cli_keys_set_real(keys, "rope.freq_base", self.base);
    write_scaling(keys, &self);
    if (self.magnitude != 1)
        cli_keys_set_real(keys, "rope.scaling.attn_factor", self.magnitude);
}
