#include "tests/moe/recipe.h"

#include "tests/support/parallel.h"
#include "tests/support/random.h"
#include "tests/support/routed_reference.h"
#include "tests/support/text.h"

#include <numeric>
#include <stdexcept>

namespace ffk_test {
namespace {

int64_t slots_of(const Mix &mix) {
    return mix.slots ? mix.slots : mix.top_k;
}

int64_t all_experts_of(const Mix &mix) {
    return mix.all_experts ? mix.all_experts : int64_t{mix.first_expert} + mix.experts;
}

int64_t x_rows_of(const Case &recipe, const Mix &mix) {
    const bool per_id = mix.form == Form::summed_per_id || mix.form == Form::unsummed_per_id;
    return recipe.tokens * (per_id ? slots_of(mix) : 1);
}

void shuffle(std::vector<int64_t> &values, Random &random) {
    for (int64_t i = std::ssize(values) - 1; i > 0; i--)
        std::swap(values[i], values[random.between(0, i)]);
}

Layer make_layer(Case recipe, uint64_t seed) {
    recipe.seed = Random(seed).next();
    recipe.tokens = 1;
    return make_problem(recipe).layer;
}

void share_options(Layer &layer, const Layer &source) {
    layer.norm = source.norm;
    layer.quantize_input = source.quantize_input;
    layer.quantize_intermediate = source.quantize_intermediate;
}

Weights make_projection(const Case &recipe, ffk_type type, int64_t rows, uint64_t seed) {
    const Case linear{.inputs = recipe.inputs,
                      .outputs = rows,
                      .gated = false,
                      .type = type,
                      .bias_type = recipe.bias_type};
    return type == NONE ? Weights{} : make_layer(linear, seed).up;
}

Mixture make_mixture(const Case &recipe, const Mix &mix) {
    Random random(~recipe.seed);
    Mixture mixture{std::vector<Layer>(mix.experts), mix.top_k, mix.first_expert};
    const uint64_t seed = random.next();
    parallel_for(mix.experts, 4 * recipe.inputs * std::max(recipe.intermediate, recipe.outputs),
                 [&](int64_t e) { mixture.experts[e] = make_layer(recipe, seed + e); });
    for (int64_t e = 1; e < mix.experts; e++)
        share_options(mixture.experts[e], mixture.experts[0]);

    const bool needs_router = mix.form == Form::routed && mix.router_type == NONE;
    const int64_t all_experts = all_experts_of(mix);
    mixture.router =
        make_projection(recipe, needs_router ? BF16 : mix.router_type, all_experts, random.next());
    mixture.routing = mix.routing;
    mixture.routing_bias = random.gaussian(mix.routing_bias_type, 1, all_experts, 0.1);

    if (mix.shared_intermediate) {
        Case shared = recipe;
        shared.intermediate = mix.shared_intermediate;
        shared.type = mix.shared_type == NONE ? recipe.type : mix.shared_type;
        mixture.shared = make_layer(shared, random.next());
        share_options(*mixture.shared, mixture.experts[0]);
    }
    mixture.shared_gate = make_projection(recipe, mix.shared_gate_type, 1, random.next());
    return mixture;
}

Indices make_ids(int64_t tokens, const Mix &mix, Random &random) {
    Indices ids{mix.id_type, tokens, slots_of(mix)};
    const int64_t count = ids.rows * ids.cols;
    for (size_t e = 0; e < mix.loads.size(); e++)
        ids.values.insert(ids.values.end(), mix.loads[e], mix.first_expert + int64_t(e));
    if (std::ssize(ids.values) > count)
        throw std::runtime_error("the loads are more than the ids");
    while (std::ssize(ids.values) < count)
        ids.values.push_back(mix.loads.empty() ? random.between(0, all_experts_of(mix) - 1) : -1);
    shuffle(ids.values, random);
    return ids;
}

// A tenth of the rows are left over.
Indices make_counts(int64_t rows, const Mix &mix, Random &random) {
    Indices counts{mix.id_type, 1, mix.experts, mix.loads};
    counts.values.resize(mix.experts);
    for (int64_t row = rows / 10; row < rows && mix.loads.empty(); row++)
        counts.values[random.between(0, mix.experts - 1)]++;
    return counts;
}

Indices make_map(const Mix &mix, Random &random) {
    Indices map{mix.map_type, 1, all_experts_of(mix)};
    map.values.assign(map.cols, -1);
    std::iota(map.values.begin(), map.values.begin() + mix.experts, 0);
    shuffle(map.values, random);
    return map;
}

Matrix make_x(const Case &recipe, int64_t rows, Random &random) {
    return random.scaled(recipe.x_type, rows, recipe.inputs, recipe.x_deviation, recipe.x_blocks);
}

std::string part(const char *name, ffk_type type) {
    return type == NONE ? "" : text(", %s %s", name, name_of(type));
}

std::string part(const char *name, int64_t value) {
    return value == 0 ? "" : text(", %s %ld", name, value);
}

std::string part(const char *name, Stacking stacking) {
    static const char *const spacings[] = {"stacked", "even", "reversed", "scattered", "apart"};
    const bool plain = stacking.spacing == Spacing::stacked && stacking.gap == 0;
    return plain ? ""
                 : text(", %s %s gap %ld", name, spacings[int(stacking.spacing)], stacking.gap);
}

} // namespace

Assignment make_assignment(const Case &recipe, const Mix &mix, uint64_t seed) {
    Random random(seed);
    Assignment given;
    if (mix.form == Form::grouped)
        given.counts = make_counts(recipe.tokens, mix, random);
    else if (mix.form != Form::routed)
        given.ids = make_ids(recipe.tokens, mix, random);
    if (given.ids && is_summed(mix.form))
        given.weights = random.uniform(mix.weight_type, given.ids.rows, given.ids.cols, -0.5, 1);
    if (mix.map_type != NONE && !given.counts)
        given.map = make_map(mix, random);
    return given;
}

void settle_routing(MoeProblem &problem, const Case &recipe) {
    Random random(recipe.seed + 99);
    // Scales stay with their rows, so an x that has them is looked at whole each time.
    std::vector<int64_t> rows(problem.x.rows);
    std::iota(rows.begin(), rows.end(), 0);
    for (int attempt = 0; attempt < 200; attempt++) {
        Matrix x = problem.x;
        if (!x.scales) {
            x = Matrix(x.type, std::ssize(rows), x.cols);
            for (int64_t i = 0; i < x.rows; i++)
                x.copy_row(i, problem.x, rows[i]);
        }
        const std::vector<Choice> choices = route(problem.mixture, x);
        std::vector<int64_t> doubtful;
        for (size_t i = 0; i < rows.size(); i++)
            if (!choices[i].is_certain) {
                problem.x.copy_row(rows[i], make_x(recipe, 1, random), 0);
                doubtful.push_back(rows[i]);
            }
        if (doubtful.empty())
            return;
        if (!x.scales)
            rows = doubtful;
    }
    throw std::runtime_error("no x was found that leaves the router's choice certain");
}

MoeProblem make_problem(const Case &recipe, const Mix &mix) {
    Random random(recipe.seed);
    MoeProblem problem{make_mixture(recipe, mix), make_assignment(recipe, mix, random.next()),
                       make_x(recipe, x_rows_of(recipe, mix), random),
                       random.gaussian(recipe.residual_type, recipe.tokens, recipe.outputs),
                       recipe.y_type};
    if (mix.form == Form::routed)
        settle_routing(problem, recipe);
    if (recipe.call.in_place == InPlace::both)
        problem.residual = problem.x;
    return problem;
}

MoeProblem make_unit_problem(const Case &recipe, const Mix &mix) {
    const Problem unit = make_unit_problem(recipe);
    Assignment given = make_assignment(recipe, mix, recipe.seed);
    given.weights = Matrix(mix.weight_type, recipe.tokens, mix.top_k, 1.0 / mix.top_k);
    return {{std::vector(mix.experts, unit.layer), mix.top_k}, given, unit.x, {}, recipe.y_type};
}

std::string describe(const Case &recipe, const Mix &mix) {
    static const char *const names[] = {"summed",  "routed",           "unsummed",
                                        "grouped", "summed, x per id", "unsummed, x per id"};
    std::string line = text("; %s, top %d of %d experts, ids %s, weights %s", names[int(mix.form)],
                            mix.top_k, mix.experts, name_of(mix.id_type), name_of(mix.weight_type));
    line += part("slots", mix.slots) + (mix.loads.empty() ? "" : ", skewed");
    line += part("map", mix.map_type) + part("first", mix.first_expert);
    line += part("of all", mix.all_experts) + part("router", mix.router_type);
    line += mix.routing.scoring == FFK_SCORING_SIGMOID ? ", sigmoid" : "";
    line += mix.routing.scoring == FFK_SCORING_SQRT_SOFTPLUS ? ", sqrt softplus" : "";
    line += (mix.routing.renormalize ? ", renormalized" : "") + part("groups", mix.routing.groups);
    line += part("routing bias", mix.routing_bias_type) + part("shared", mix.shared_intermediate);
    line += part("shared", mix.shared_type) + part("shared gate", mix.shared_gate_type);
    line += part("experts", mix.weights) + part("their scales", mix.scales);
    return describe(recipe) + line + describe("ids", mix.assignment);
}

} // namespace ffk_test
