// The recipe for a seeded mixture. A Case describes one expert and the tokens, and a Mix the rest.
#pragma once

#include "tests/moe/placed.h"
#include "tests/support/case.h"

namespace ffk_test {

// The forms of a call, by what is given: see ffk_args.
enum class Form {
    summed,        // Ids and weights.
    routed,        // Nothing.
    unsummed,      // Ids.
    grouped,       // Counts.
    summed_per_id, // These two have a row of x for each id.
    unsummed_per_id
};

inline constexpr std::array forms{Form::summed,  Form::routed,        Form::unsummed,
                                  Form::grouped, Form::summed_per_id, Form::unsummed_per_id};

constexpr bool is_summed(Form form) {
    return form == Form::summed || form == Form::routed || form == Form::summed_per_id;
}

// A part whose type is NONE is left out, unless a comment says otherwise.
struct Mix {
    Form form = Form::summed;
    int32_t experts = 5, top_k = 2;
    int64_t slots = 0; // 0: top_k.
    // How many rows each expert gets, in a random order; the rest go to none. Empty: at random.
    std::vector<int64_t> loads;

    ffk_type id_type = I32, weight_type = F32, map_type = NONE;
    int32_t first_expert = 0;
    int32_t all_experts = 0; // That ids and the router may name. 0: up to the last one here.

    ffk_type router_type = NONE; // NONE: bf16, if the form needs a router.
    Routing routing;
    ffk_type routing_bias_type = NONE;

    int64_t shared_intermediate = 0;
    ffk_type shared_type = NONE; // NONE: as the experts.
    ffk_type shared_gate_type = NONE;

    Stacking weights, scales;
    Layout assignment;
};

// With a router, x is drawn so that no rounding can change its choice.
MoeProblem make_problem(const Case &recipe, const Mix &mix);

// Other ids, weights or counts for the same problem.
Assignment make_assignment(const Case &recipe, const Mix &mix, uint64_t seed);

// Unit experts, as in make_unit_problem(), with weights of 1 / top_k.
MoeProblem make_unit_problem(const Case &recipe, const Mix &mix);

// Draws rows of x again until the router's choice is certain for each.
void settle_routing(MoeProblem &problem, const Case &recipe);

inline MixturePlacement placement_of(const Case &recipe, const Mix &mix) {
    return {recipe.placement, mix.weights, mix.scales};
}

std::string describe(const Case &recipe, const Mix &mix);

} // namespace ffk_test
