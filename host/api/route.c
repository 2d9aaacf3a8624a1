/* ffk_routing, and ffk_moe_route(). */
#include "host/api/overlap.h"
#include "host/api/sized.h"
#include "host/api/trace.h"
#include "host/streams/stream.h"
#include "host/weights/blueprint.h"

#include <inttypes.h>
#include <math.h>

static ffk_status check_groups(const ffk_routing *routing, int64_t experts, int64_t top_k) {
    if (routing->groups == 0 && routing->top_groups == 0)
        return FFK_OK;
    if (routing->groups < 1 || experts % routing->groups != 0 || experts / routing->groups < 2)
        return ffk_fail(FFK_ERROR_INVALID,
                        "groups is %" PRId32 "; it must cut the %" PRId64
                        " experts into equal runs of at least two",
                        routing->groups, experts);
    FFK_TRY(ffk_check_range(routing->top_groups, "top_groups", 1, routing->groups));
    const int64_t kept = experts / routing->groups * routing->top_groups;
    if (kept < top_k)
        return ffk_fail(FFK_ERROR_INVALID,
                        "top_groups is %" PRId32 ", which leaves %" PRId64
                        " experts, fewer than the top_k of %" PRId64,
                        routing->top_groups, kept, top_k);
    return FFK_OK;
}

static ffk_status read_rule(const ffk_routing *routing, int64_t experts, int64_t top_k,
                            ffk_access access, ffk_route_rule *rule) {
    if ((unsigned)routing->scoring > FFK_SCORING_SQRT_SOFTPLUS)
        return ffk_fail(FFK_ERROR_INVALID, "scoring is %d, which is no ffk_scoring",
                        (int)routing->scoring);
    if (!isfinite(routing->scale))
        return ffk_fail(FFK_ERROR_INVALID, "scale is %g; it must be finite",
                        (double)routing->scale);
    FFK_TRY(check_groups(routing, experts, top_k));
    *rule = (ffk_route_rule){.scoring = routing->scoring,
                             .renormalize = routing->renormalize,
                             .scale = routing->scale != 0 ? routing->scale : 1,
                             .groups = routing->groups,
                             .top_groups = routing->top_groups};
    return routing->bias ? ffk_read_vector(routing->bias, "bias", experts, access, &rule->bias)
                         : FFK_OK;
}

ffk_status ffk_read_routing(const ffk_routing *given, int64_t experts, int64_t top_k,
                            ffk_access access, ffk_route_rule *rule) {
    ffk_routing routing = {0};
    if (top_k > experts)
        return ffk_fail(FFK_ERROR_INVALID,
                        "top_k is %" PRId64 ", but there are only %" PRId64
                        " experts to choose from",
                        top_k, experts);
    if (given)
        FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_routing), given, "routing", &routing));
    return ffk_inside("routing", read_rule(&routing, experts, top_k, access, rule));
}

static ffk_status check_overlaps(const ffk_route_step *route) {
    const ffk_region regions[] = {
        ffk_matrix_region(&route->ids, "ids"), ffk_matrix_region(&route->weights, "weights"),
        ffk_matrix_region(&route->logits, "logits"),
        ffk_vector_region(route->rule.bias, route->logits.cols, "routing.bias")};
    FFK_TRY(ffk_check_apart(&regions[0], &regions[1], 3));
    return ffk_check_apart(&regions[1], &regions[2], 2);
}

ffk_status ffk_moe_route(ffk_stream *stream, const ffk_routing *routing, const ffk_view *logits,
                         const ffk_view *ids, const ffk_view *weights) {
    FFK_TRY(ffk_require(stream, "stream"));
    const ffk_access access = ffk_access_in_place(stream->context);
    ffk_step step;
    step.kind = FFK_STEP_ROUTE;
    ffk_route_step *route = &step.route;
    FFK_TRY(ffk_read_view(logits, "logits", FFK_TYPES_FLOAT, access, &route->logits));
    FFK_TRY(ffk_read_view(ids, "ids", FFK_TYPES_INDICES, access, &route->ids));
    FFK_TRY(ffk_read_view(weights, "weights", FFK_TYPES_FLOAT, access, &route->weights));
    const int64_t tokens = route->logits.rows, experts = route->logits.cols,
                  top_k = route->ids.cols;
    FFK_TRY(ffk_check_range(tokens, "logits.rows", 0, INT32_MAX));
    FFK_TRY(ffk_check_range(experts, "logits.cols", 1, FFK_MAX_EXPERTS));
    FFK_TRY(ffk_check_range(top_k, "ids.cols", 1, experts));
    FFK_TRY(ffk_check_shape(&route->ids, "ids", tokens, top_k));
    FFK_TRY(ffk_check_shape(&route->weights, "weights", tokens, top_k));
    FFK_TRY(ffk_read_routing(routing, experts, top_k, access, &route->rule));
    FFK_TRY(check_overlaps(route));
    if (tokens == 0)
        return FFK_OK;
    FFK_TRACE_BEGIN(stream->context->trace_domain,
                    "moe_route tokens=%" PRId64 " experts=%" PRId64 " top_k=%" PRId64, tokens,
                    experts, top_k);
    const ffk_status status = ffk_stream_run(stream, &step, 1);
    FFK_TRACE_END(stream->context->trace_domain);
    return status;
}
