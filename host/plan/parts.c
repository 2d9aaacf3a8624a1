#include "host/plan/parts.h"

#include "host/plan/builder.h"

void ffk_parts_calls(const ffk_parts *parts, const ffk_call *call, ffk_arena *arena,
                     ffk_call calls[FFK_MAX_PARTS]) {
    const int64_t tokens = ffk_call_tokens(call);
    ffk_call *main = &calls[FFK_MAIN_PART];
    *main = *call;
    for (int part = 0; part < FFK_MAIN_PART; part++) {
        const ffk_layer *layer = parts->layers[part];
        if (!layer)
            continue;
        const int64_t outputs =
            layer->projections[layer->projection_count - 1].weights[FFK_UP].rows;
        calls[part] =
            (ffk_call){.x = call->x, .y = ffk_arena_matrix(arena, FFK_TYPE_F32, tokens, outputs)};
    }
    if (parts->layers[FFK_ROUTER_PART]) {
        const int32_t top_k = parts->layers[FFK_MAIN_PART]->top_k;
        main->ids = ffk_arena_matrix(arena, FFK_TYPE_I32, tokens, top_k);
        main->weights = ffk_arena_matrix(arena, FFK_TYPE_F32, tokens, top_k);
    }
    if (parts->layers[FFK_SHARED_PART])
        main->shared = calls[FFK_SHARED_PART].y;
    if (parts->layers[FFK_SHARED_GATE_PART])
        main->shared_gate = calls[FFK_SHARED_GATE_PART].y;
}

int64_t ffk_parts_chunk_tokens(const ffk_facts *facts, const ffk_parts *parts, int64_t tokens) {
    int64_t chunk = tokens;
    for (int part = 0; part < FFK_MAX_PARTS; part++)
        if (parts->layers[part])
            chunk = ffk_min(chunk, ffk_plan_chunk_tokens(facts, parts->layers[part], tokens));
    return chunk;
}

void ffk_parts_build(const ffk_facts *facts, const ffk_parts *parts, const ffk_call *call,
                     const ffk_choice choices[FFK_MAX_PARTS], void *workspace, ffk_plan *plan) {
    if (ffk_parts_are_one(parts)) { /* The usual case spares a copy of the call. */
        ffk_plan_build(facts, parts->layers[FFK_MAIN_PART], call, &choices[FFK_MAIN_PART],
                       workspace, plan);
        return;
    }
    ffk_builder builder = {.plan = plan, .arena.base = workspace};
    ffk_call calls[FFK_MAX_PARTS];
    const ffk_call *main = &calls[FFK_MAIN_PART];
    plan->step_count = 0;
    ffk_parts_calls(parts, call, &builder.arena, calls);
    for (int part = 0; part < FFK_MAX_PARTS; part++) {
        const ffk_layer *layer = parts->layers[part];
        if (layer)
            ffk_add_layer(&builder, facts, layer, &calls[part], &choices[part]);
        if (layer && part == FFK_ROUTER_PART)
            ffk_add_step(&builder, FFK_STEP_ROUTE)->route =
                (ffk_route_step){layer->routing, calls[part].y, main->ids, main->weights};
    }
    plan->workspace_bytes = (size_t)builder.arena.peak;
}

size_t ffk_parts_workspace_bound(const ffk_facts *facts, const ffk_parts *parts, int64_t tokens) {
    const ffk_layer *main = parts->layers[FFK_MAIN_PART];
    size_t most = 0;
    /* A call that leaves parts out may have longer chunks, but none longer than the main part's. */
    tokens = ffk_min(tokens, ffk_plan_chunk_limit(facts, main));
    for (int part = 0; part < FFK_MAX_PARTS; part++) {
        const size_t own =
            parts->layers[part] ? ffk_plan_workspace_bound(facts, parts->layers[part], tokens) : 0;
        most = own > most ? own : most;
    }
    ffk_arena between = {0};
    ffk_call calls[FFK_MAX_PARTS];
    const ffk_call call = ffk_typical_call(main, tokens);
    ffk_parts_calls(parts, &call, &between, calls);
    return (size_t)between.used + most;
}

bool ffk_parts_may_use_cublaslt(const ffk_facts *facts, const ffk_parts *parts, int64_t tokens) {
    for (int part = 0; part < FFK_MAX_PARTS; part++)
        if (parts->layers[part] && ffk_plan_may_use_cublaslt(facts, parts->layers[part], tokens))
            return true;
    return false;
}
