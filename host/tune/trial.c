#include "host/tune/trial.h"

#include "core/error.h"

#include <math.h>
#include <stdlib.h>

/* A generous bound on what the first launch of a graph spends on uploading it. */
#define FIRST_LAUNCH_US 1500.0
/* A replay this long hides the time that the host takes to launch it. */
#define LONG_REPLAY_US 2000.0
#define HOPELESS_RATIO 1.3

/* How far two right answers may lie apart. Where activations are rounded to 8 bits, a difference in
 * the last place of one can flip its code. */
static double tolerance_of(const ffk_subject *subject) {
    const ffk_layer *layer = subject->layer;
    bool all_f32 = subject->call->y.type == FFK_TYPE_F32, rounds = false;
    for (int i = 0; i < layer->projection_count; i++) {
        const ffk_projection *projection = &layer->projections[i];
        const ffk_type gate = projection->weights[FFK_GATE].type;
        rounds |= projection->input.quant_type != FFK_TYPE_NONE;
        all_f32 &= projection->weights[FFK_UP].type == FFK_TYPE_F32 &&
                   (gate == FFK_TYPE_F32 || gate == FFK_TYPE_NONE);
    }
    if (subject->planner->exact || layer->batch_invariant)
        return 0;
    return rounds ? 0.1 : all_f32 ? 1e-4 : 0.02;
}

static void build(const ffk_rig *rig, int copy, const ffk_call *call, const ffk_choice *choice,
                  ffk_plan *plan) {
    const ffk_layer layer = ffk_cold_layer(&rig->cold, copy);
    rig->subject->planner->build(&rig->subject->facts, &layer, call, choice,
                                 rig->stream->workspace.block.data, plan);
}

static ffk_status queue_call(const ffk_rig *rig, int copy, const ffk_call *call,
                             const ffk_choice *choice) {
    ffk_plan plan;
    build(rig, copy, call, choice, &plan);
    return ffk_stream_run(rig->stream, plan.steps, plan.step_count);
}

static ffk_status clear_the_way(const ffk_rig *rig, const ffk_call *call,
                                const ffk_choice *choice) {
    ffk_plan plan;
    build(rig, 0, call, choice, &plan);
    FFK_TRY(ffk_stream_reserve(rig->stream, &rig->stream->workspace, plan.workspace_bytes));
    return ffk_probe_spoil(&rig->probe, rig->stream->workspace.block.data, plan.workspace_bytes);
}

/* The generic kernel shares no main loop with the others, and is listed for a few tokens. Where it
 * is not, every choice at every number of tokens must give the bits of the best guess. */
static ffk_choice reference_for(const ffk_subject *subject, const ffk_call *call) {
    ffk_choice choices[FFK_MAX_CHOICES];
    const int count =
        subject->planner->list(&subject->facts, subject->layer, call, choices, FFK_MAX_CHOICES);
    for (int i = 1; i < count; i++)
        for (int product = 0; product < FFK_MAX_PRODUCTS; product++)
            if (choices[i].configs[product].kernel == FFK_KERNEL_GENERIC)
                choices[0].configs[product] = choices[i].configs[product];
    return choices[0];
}

ffk_status ffk_rig_open(const ffk_context *context, const ffk_subject *subject, ffk_rig *rig) {
    *rig = (ffk_rig){.subject = subject, .tolerance = tolerance_of(subject)};
    FFK_TRY(ffk_stream_create((ffk_context *)context, &rig->stream));
    FFK_TRY(ffk_cold_create(rig->stream, subject->layer, subject->call, &rig->cold));
    FFK_TRY(
        ffk_probe_create(rig->stream, subject->call, subject->layer, rig->cold.count, &rig->probe));
    const ffk_call head = ffk_probe_head(&rig->probe);
    const ffk_choice reference = reference_for(subject, &head);
    FFK_TRY(clear_the_way(rig, &head, &reference));
    FFK_TRY(queue_call(rig, 0, &head, &reference));
    return ffk_probe_expect(&rig->probe);
}

void ffk_rig_close(ffk_rig *rig) {
    if (!rig->stream)
        return;
    (void)ffk_stream_synchronize(rig->stream);
    ffk_probe_destroy(&rig->probe);
    ffk_block_release(rig->stream->context, rig->cold.block);
    ffk_stream_destroy(rig->stream);
}

/* ---- Timing ---------------------------------------------------------------------------------- */

typedef struct chain {
    const ffk_rig *rig;
    ffk_graph *graph;
} chain;

/* Leaves the graph NULL if the back end refuses the choice, as cuBLASLt does some shapes. */
static ffk_status record(const ffk_choice *choice, chain *calls) {
    const ffk_rig *rig = calls->rig;
    ffk_status queued = FFK_OK;
    FFK_TRY(ffk_graph_begin(rig->stream));
    for (int copy = 0; copy < rig->cold.count && queued == FFK_OK; copy++) {
        const ffk_call call = ffk_probe_call(&rig->probe, copy);
        queued = queue_call(rig, copy, &call, choice);
    }
    FFK_TRY(ffk_graph_end(rig->stream, queued == FFK_OK ? &calls->graph : NULL));
    return queued == FFK_ERROR_OUT_OF_MEMORY ? queued : FFK_OK;
}

static ffk_status launch(void *user) {
    const chain *calls = user;
    return ffk_graph_launch(calls->graph, calls->rig->stream);
}

static int compare(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median time of `count` replays. They follow `lead` more, during which the host gets ahead. */
static ffk_status replay(chain *calls, int lead, int count, double *us) {
    const ffk_stream *stream = calls->rig->stream;
    double samples[FFK_MAX_TIMINGS];
    FFK_TRY(stream->context->backend->queue_time(stream->context->device, stream->queue, launch,
                                                 calls, lead + count, samples));
    qsort(samples + lead, (size_t)count, sizeof *samples, compare);
    *us = samples[lead + (count - 1) / 2];
    return FFK_OK;
}

static ffk_status time_chain(chain *calls, ffk_effort effort, double *us) {
    const ffk_rig *rig = calls->rig;
    double total = 0;
    bool right = false;
    FFK_TRY(replay(calls, 0, 1, &total));
    FFK_TRY(ffk_probe_check(&rig->probe, rig->tolerance, &right));
    if (!right)
        return FFK_OK;
    if (total <= HOPELESS_RATIO * effort.rival_us * rig->cold.count + FIRST_LAUNCH_US) {
        const int lead = total < LONG_REPLAY_US;
        const double fitting = ceil(effort.budget_us / fmax(total, 1));
        FFK_TRY(replay(calls, lead, (int)fmin(fmax(fitting, 1 + lead), FFK_MAX_TIMINGS - lead),
                       &total));
    }
    *us = total / rig->cold.count;
    return FFK_OK;
}

ffk_status ffk_rig_time(ffk_rig *rig, const ffk_choice *choice, ffk_effort effort, double *us) {
    chain calls = {.rig = rig};
    *us = INFINITY;
    FFK_TRY(clear_the_way(rig, &rig->probe.call, choice));
    FFK_TRY(record(choice, &calls));
    const ffk_status status = calls.graph ? time_chain(&calls, effort, us) : FFK_OK;
    ffk_graph_destroy(calls.graph);
    return status;
}
