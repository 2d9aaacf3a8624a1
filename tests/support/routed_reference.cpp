#include "tests/support/routed_reference.h"

#include "tests/support/parallel.h"

#include <algorithm>
#include <stdexcept>

namespace ffk_test {
namespace {

// What an expert or a group is ranked by, and how far from it f32 may come out.
struct Key {
    int64_t index;
    double value, doubt;
};

// Keys that are equal in float64 come from equal inputs, so they tie in f32 too.
bool surely_precedes(const Key &first, const Key &second) {
    return first.value == second.value || first.value - first.doubt > second.value + second.doubt;
}

// Leaves the best `count`, best first, and returns whether they are sure to be the best.
bool keep_best(std::vector<Key> &keys, int64_t count) {
    std::ranges::stable_sort(keys, std::greater{}, &Key::value);
    bool certain = true;
    for (int64_t kept = 0; kept < count; kept++)
        for (int64_t other = count; other < std::ssize(keys); other++)
            certain &= surely_precedes(keys[kept], keys[other]);
    keys.resize(count);
    return certain;
}

bool keep_best_groups(std::vector<Key> &keys, const Routing &routing) {
    const int64_t size = std::ssize(keys) / routing.groups;
    std::vector<Key> groups;
    for (int64_t group = 0; group < routing.groups; group++) {
        std::vector<Key> run(keys.begin() + group * size, keys.begin() + (group + 1) * size);
        const double doubt = std::ranges::max(run, {}, &Key::doubt).doubt;
        keep_best(run, 2);
        groups.push_back({group, run[0].value + run[1].value, 3 * doubt});
    }
    const bool certain = keep_best(groups, routing.top_groups);
    std::erase_if(keys, [&](const Key &key) {
        return std::ranges::find(groups, key.index / size, &Key::index) == groups.end();
    });
    return certain;
}

// A score's logarithm moves by at most its own logit's error, and under a softmax by the others'
// too. An exponential in f32 errs by a few steps, and by more as its argument grows.
Token scores_of(const Token &logits, ffk_scoring scoring) {
    const bool softmax = scoring == FFK_SCORING_SOFTMAX;
    const double largest = softmax ? std::ranges::max(logits.values) : 0;
    const double terms = softmax ? static_cast<double>(logits.size()) : 0;
    double total = 0, noise_of_total = 0;
    for (int64_t i = 0; i < logits.size() && softmax; i++) {
        total += std::exp(logits.values[i] - largest);
        noise_of_total = std::max(noise_of_total, logits.noise[i]);
    }
    Token scores(logits.size());
    for (int64_t i = 0; i < logits.size(); i++) {
        const double argument = logits.values[i] - largest;
        const double score =
            softmax ? std::exp(argument) / total
            : scoring == FFK_SCORING_SIGMOID
                ? sigmoid(argument)
                : std::sqrt(argument > 40 ? argument : std::log1p(std::exp(argument)));
        const double steps = terms + 16 + 2 * square(std::min(std::fabs(argument), 100.0));
        scores.values[i] = score;
        scores.noise[i] =
            square(score) * (logits.noise[i] + noise_of_total + square(f32_roundoff) * steps);
    }
    return scores;
}

Token weights_of(const std::vector<int64_t> &ids, const Token &scores, const Routing &routing) {
    double total = 1, total_radius = 0;
    if (routing.renormalize) {
        total = 1e-20;
        for (const int64_t id : ids) {
            total += scores.values[id];
            total_radius += scores.radius(id);
        }
    }
    Token weights(std::ssize(ids));
    for (int64_t slot = 0; slot < weights.size(); slot++) {
        const double score = scores.values[ids[slot]];
        weights.values[slot] = score;
        weights.noise[slot] =
            scores.noise[ids[slot]] + square(score * total_radius / total / reach);
        weights.multiply(slot, (routing.scale ? routing.scale : 1) / total);
    }
    weights.round(f32_roundoff * std::sqrt(weights.size() + 2));
    return weights;
}

// The router and the shared gate take the norm and no other option.
Batch project(const Batch &x, const Weights &weights, const Layer &expert) {
    const Layer layer{.up = weights,
                      .norm = expert.norm,
                      .options = {.norm_epsilon = expert.options.norm_epsilon,
                                  .norm_offset = expert.options.norm_offset}};
    // Quantised weights may be packed, or decoded for cuBLASLt, which rounds them less.
    return through_layer(x, false, layer, Pipeline::packed);
}

// A row of x on its way through an expert to a row of y.
struct Visit {
    int64_t expert; // -1 for none.
    int64_t x_row, y_row;
    double weight = 1, weight_noise = 0;
};

int64_t expert_of(int64_t id, const MoeProblem &problem) {
    const Indices &map = problem.given.map;
    const int64_t first = map ? 0 : problem.mixture.first_expert;
    if (map)
        id = id >= 0 && id < map.cols ? map.at(0, id) : -1;
    return id >= first && id < first + std::ssize(problem.mixture.experts) ? id - first : -1;
}

std::vector<Visit> grouped_visits(const MoeProblem &problem) {
    std::vector<Visit> visits;
    const Indices &counts = problem.given.counts;
    for (int64_t expert = 0, row = 0; expert < counts.cols; expert++)
        for (int64_t i = 0; i < counts.at(0, expert) && row < problem.x.rows; i++, row++)
            visits.push_back({expert, row, row});
    return visits;
}

std::vector<Visit> routed_visits(const MoeProblem &problem) {
    std::vector<Visit> visits;
    int64_t token = 0;
    for (const Choice &choice : route(problem.mixture, problem.x)) {
        if (!choice.is_certain)
            throw std::runtime_error("the test's data leaves the router's choice in doubt");
        for (int64_t slot = 0; slot < choice.weights.size(); slot++)
            visits.push_back({expert_of(choice.ids[slot], problem), token, token,
                              choice.weights.values[slot], choice.weights.noise[slot]});
        token++;
    }
    return visits;
}

std::vector<Visit> visits_by_id(const MoeProblem &problem) {
    const Indices &ids = problem.given.ids;
    const Matrix &weights = problem.given.weights;
    std::vector<Visit> visits;
    for (int64_t token = 0; token < ids.rows; token++)
        for (int64_t slot = 0; slot < ids.cols; slot++) {
            const int64_t own_row = token * ids.cols + slot;
            visits.push_back({expert_of(ids.at(token, slot), problem),
                              problem.x.rows == ids.rows ? token : own_row,
                              weights ? token : own_row, weights ? weights.at(token, slot) : 1});
        }
    return visits;
}

// Every term saw the same rounded x, and a repeated id has the very same error, so the radii of the
// terms add, and not their squares. Each term may round every later partial sum.
void add_term(Token &sum, const Token &term, double weight, double weight_noise, double terms) {
    for (int64_t i = 0; i < sum.size(); i++) {
        const double value = weight * term.values[i];
        const double noise = square(weight) * term.noise[i] +
                             weight_noise * square(term.values[i]) +
                             terms * square(f32_roundoff * value);
        sum.values[i] += value;
        sum.noise[i] = square(std::sqrt(sum.noise[i]) + std::sqrt(noise));
    }
}

// A term of a sum may be stored as bf16 if y is, and otherwise stays in f32.
Batch terms_of(Batch x, const Layer &layer, const MoeProblem &problem, Pipeline pipeline) {
    Batch terms = through_layer(std::move(x), bool(problem.x.scales), layer, pipeline);
    if (problem.given.is_summed() && problem.y_type == BF16)
        for (Token &term : terms)
            term.round(unit_roundoff(BF16));
    return terms;
}

void add_shared(Batch &y, const Batch &x, const MoeProblem &problem, Pipeline pipeline) {
    const Mixture &mixture = problem.mixture;
    const Batch shared = terms_of(x, *mixture.shared, problem, pipeline);
    const Batch gates =
        mixture.shared_gate.matrix ? project(x, mixture.shared_gate, mixture.experts[0]) : Batch();
    for (size_t row = 0; row < y.size(); row++) {
        Token factor(1);
        factor.values[0] = 1;
        if (!gates.empty())
            factor = scores_of(gates[row], FFK_SCORING_SIGMOID);
        add_term(y[row], shared[row], factor.values[0], factor.noise[0], mixture.top_k + 2);
    }
}

} // namespace

Choice route(const Token &logits, const Routing &routing, const Matrix &bias, int64_t top_k) {
    const Token scores = scores_of(logits, routing.scoring);
    std::vector<Key> keys;
    for (int64_t i = 0; i < logits.size(); i++) {
        const double swayed = scores.values[i] + (bias ? bias.at(0, i) : 0);
        keys.push_back(bias || routing.groups
                           ? Key{i, swayed, scores.radius(i) + f32_roundoff * std::fabs(swayed)}
                           : Key{i, logits.values[i], logits.radius(i)});
    }
    Choice choice;
    if (routing.groups)
        choice.is_certain = keep_best_groups(keys, routing);
    choice.is_certain &= keep_best(keys, top_k);
    choice.order_is_certain = choice.is_certain;
    for (int64_t slot = 0; slot < top_k; slot++) {
        choice.ids.push_back(keys[slot].index);
        choice.order_is_certain &= slot == 0 || surely_precedes(keys[slot - 1], keys[slot]);
    }
    choice.weights = weights_of(choice.ids, scores, routing);
    return choice;
}

std::vector<Choice> route(const Mixture &mixture, const Matrix &x) {
    std::vector<Choice> choices;
    for (const Token &logits : project(load_tokens(x), mixture.router, mixture.experts[0]))
        choices.push_back(route(logits, mixture.routing, mixture.routing_bias, mixture.top_k));
    return choices;
}

Expected reference(const MoeProblem &problem, Pipeline pipeline) {
    const Mixture &mixture = problem.mixture;
    const Assignment &given = problem.given;
    const int64_t experts = std::ssize(mixture.experts);
    const std::vector<Visit> visits = given.counts ? grouped_visits(problem)
                                      : given.ids  ? visits_by_id(problem)
                                                   : routed_visits(problem);
    const Batch x = load_tokens(problem.x);
    std::vector<Batch> batches(experts);
    for (const Visit &visit : visits)
        if (visit.expert >= 0)
            batches[visit.expert].push_back(x[visit.x_row]);
    parallel_for(experts, 4 * problem.x.cols * mixture.experts[0].up.matrix.rows, [&](int64_t e) {
        if (!batches[e].empty())
            batches[e] = terms_of(std::move(batches[e]), mixture.experts[e], problem, pipeline);
    });

    Batch y(problem.y_rows(), Token(mixture.outputs()));
    std::vector<size_t> taken(experts);
    for (const Visit &visit : visits)
        if (visit.expert >= 0)
            add_term(y[visit.y_row], batches[visit.expert][taken[visit.expert]++], visit.weight,
                     visit.weight_noise, mixture.top_k + 2);
    if (mixture.shared && given.is_summed())
        add_shared(y, x, problem, pipeline);
    return as_output(std::move(y), mixture.outputs(), problem.residual, problem.y_type);
}

} // namespace ffk_test
