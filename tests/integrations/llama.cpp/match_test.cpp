// Which calls a graph becomes, and that they compute it.
#include "fixture.h"

namespace {

constexpr int64_t kExperts = 6, kSlots = 3;

ggml_tensor *product(Net &net, ggml_tensor *x, int64_t rows, ggml_type type = GGML_TYPE_Q8_0) {
    return ggml_mul_mat(net, net.weights(type, x->ne[0], rows), x);
}

// As llama.cpp's build_moe_ffn() has it. The ids come from the router unless they are given.
struct Routed {
    bool biased = false;
    std::vector<int32_t> given_ids;
    std::function<ggml_tensor *(Net &, ggml_tensor *)> after_down = [](Net &, auto *y) {
        return y;
    };
    std::function<int64_t(int64_t)> slot_of = [](int64_t slot) { return slot; };

    ggml_tensor *operator()(Net &net, int64_t tokens) const {
        ggml_tensor *residual = net.input(kHidden, tokens);
        ggml_tensor *x = ggml_mul(net, ggml_rms_norm(net, residual, 1e-5F), net.parameter(kHidden));
        ggml_tensor *scores = ggml_soft_max(net, net.input(kExperts, tokens));
        ggml_tensor *best = ggml_argsort_top_k(net, scores, kSlots);
        ggml_tensor *weights =
            net.expand(ggml_get_rows(net, ggml_reshape_3d(net, scores, 1, kExperts, tokens), best));
        ggml_tensor *ids = given_ids.empty() ? best : net.integers(given_ids, kSlots);
        const auto experts = [&](ggml_tensor *in, int64_t rows) {
            ggml_tensor *matrices = net.weights(GGML_TYPE_Q4_0, in->ne[0], rows, kExperts);
            ggml_tensor *out = ggml_mul_mat_id(net, matrices, in, ids);
            return biased ? ggml_add_id(net, out, net.parameter(rows, kExperts), ids) : out;
        };
        x = ggml_reshape_3d(net, x, kHidden, 1, tokens);
        ggml_tensor *up = experts(x, 128), *gate = experts(x, 128);
        ggml_tensor *activated =
            biased ? ggml_swiglu_oai(net, gate, up, 1.5F, 1) : ggml_swiglu_split(net, gate, up);
        ggml_tensor *y = ggml_mul(net, after_down(net, experts(activated, kHidden)), weights);
        ggml_tensor *slots[kSlots];
        for (int64_t i = 0; i < kSlots; i++)
            slots[i] =
                net.expand(ggml_view_2d(net, y, kHidden, tokens, y->nb[2], slot_of(i) * y->nb[1]));
        ggml_tensor *sum = slots[0];
        for (int64_t i = 1; i < kSlots; i++)
            sum = ggml_add(net, sum, slots[i]);
        return ggml_add(net, sum, residual);
    }
};

TEST_P(Llama, EveryFastTypeIsTaken) {
    for (const ggml_type type :
         {GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_Q8_0,
          GGML_TYPE_Q2_K, GGML_TYPE_Q3_K, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q6_K,
          GGML_TYPE_MXFP4, GGML_TYPE_IQ4_NL, GGML_TYPE_IQ4_XS}) {
        SCOPED_TRACE(ggml_type_name(type));
        expect([&](Net &net) { return product(net, net.input(kHidden, 3, 2), 96, type); },
               {"linear"});
    }
}

TEST_P(Llama, OtherProductsStayWithGgml) {
    const Builder builders[] = {
        [](Net &net) { return product(net, net.input(kHidden, 3), 64, GGML_TYPE_F16); },
        [](Net &net) { return product(net, net.input(576, 3), 64); },
        [](Net &net) { return product(net, net.input(kHidden, 3), 48); },
        [](Net &net) { // A matrix for each plane of x.
            ggml_tensor *x = net.input(kHidden, 3, 2);
            return ggml_mul_mat(net, net.weights(GGML_TYPE_Q8_0, kHidden, 64, 2), x);
        },
        [](Net &net) {
            return product(net, ggml_permute(net, net.input(kHidden, 3, 2), 0, 2, 1, 3), 64);
        },
        [](Net &net) {
            ggml_tensor *y = product(net, net.input(kHidden, 3), 64);
            ggml_prec_set_src(y, GGML_PREC_F32, 1);
            return y;
        },
        [](Net &net) {
            ggml_tensor *y = product(net, net.input(kHidden, 3), 64);
            ggml_backend_buffer_set_usage(y->src[0]->buffer, GGML_BACKEND_BUFFER_USAGE_ANY);
            return y;
        }};
    for (const Builder &build : builders) {
        SCOPED_TRACE(&build - builders);
        expect(build, {}, kRounded);
    }
}

TEST_P(Llama, XMayHaveGapsBetweenItsRows) {
    expect(
        [](Net &net) {
            ggml_tensor *wide = net.input(kWide, 5);
            return product(net, ggml_view_2d(net, wide, kHidden, 5, wide->nb[1], 64), 64);
        },
        {"linear"});
}

TEST_P(Llama, AnFfnIsOneCallWithItsNormAndResidual) {
    for (const int64_t tokens : {1, 8, 40})
        expect(
            [&](Net &net) {
                Ffn first(net), second(net);
                return second(net, first(net, net.input(kHidden, tokens)));
            },
            Calls(2, "norm ffn silu residual"));
}

// llama.cpp's last layer is empty in a batch that wants no logits.
TEST_P(Llama, NoTokensAreNoCall) {
    expect(
        [](Net &net) {
            Ffn first(net), last(net);
            ggml_tensor *x = first(net, net.input(kHidden, 4));
            net.expand(
                last(net, ggml_get_rows(net, x, ggml_view_1d(net, net.integers({0}, 1), 0, 0))));
            return x;
        },
        {"norm ffn silu residual"});
}

TEST_P(Llama, EveryGluThatFfkHasIsFusedWhicheverMatrixComesFirst) {
    using Glu = ggml_tensor *(*)(ggml_context *, ggml_tensor *, ggml_tensor *);
    const struct {
        Glu glu;
        Calls calls;
        double bound = kExact;
    } cases[] = {
        {ggml_swiglu_split, {"ffn silu bias bias bias"}},
        {ggml_geglu_split, {"ffn gelu_tanh bias bias bias"}, 1e-3}, // ggml's is a table of f16.
        {ggml_geglu_erf_split, {"ffn gelu_erf bias bias bias"}},
        {ggml_reglu_split, {"ffn relu bias bias bias"}},
        {[](auto *ctx, auto *gate, auto *up) { return ggml_swiglu_oai(ctx, gate, up, 1.5F, 1); },
         {"ffn swiglu_clamped bias bias bias"}},
        {[](auto *ctx, auto *gate, auto *up) { return ggml_swiglu_clamp(ctx, gate, up, 1); },
         {"ffn silu_clamped bias bias bias"}},
        {ggml_geglu_quick_split, Calls(3, "linear bias")}};
    for (const auto &[glu, calls, bound] : cases) {
        for (const bool up_first : {false, true}) {
            const auto build = [&, glu = glu](Net &net) {
                const auto biased = [&](ggml_tensor *x, int64_t rows) {
                    ggml_tensor *y = product(net, x, rows);
                    return ggml_add(net, y, net.parameter(rows));
                };
                ggml_tensor *x = net.input(kHidden, 2), *gate = biased(x, 128),
                            *up = biased(x, 128);
                net.expand(up_first ? up : gate);
                return biased(glu(net, gate, up), 64);
            };
            expect(build, calls, calls.size() == 1 ? bound : 1e-3);
        }
    }
}

TEST_P(Llama, ATensorWithAnotherReaderOrAnOutputFlagIsWritten) {
    const struct {
        ggml_tensor *Ffn::*member;
        Calls calls;
    } cases[] = {{&Ffn::normed, {"ffn silu residual"}},
                 {&Ffn::gated, {"linear", "linear", "linear residual"}},
                 {&Ffn::activated, {"norm linear silu", "linear residual"}},
                 {&Ffn::projected, {"norm ffn silu"}}};
    for (const auto &test : cases) {
        expect(
            [&](Net &net) {
                Ffn ffn(net);
                ggml_tensor *y = ffn(net, net.input(kHidden, 2));
                return ggml_concat(net, y, ffn.*test.member, 0);
            },
            test.calls);
        Net reference, net(device);
        std::vector<std::vector<float>> values;
        for (Net *side : {&net, &reference}) {
            Ffn ffn(*side);
            ggml_tensor *y = ffn(*side, side->input(kHidden, 2));
            ggml_set_output(ffn.*test.member);
            side->plan(y);
            side->run();
            values.push_back(read<float>(ffn.*test.member));
        }
        expect_close(values[0], values[1]);
    }
}

TEST_P(Llama, ANodeThatWorksInPlaceIsNotFused) {
    expect(
        [](Net &net) {
            ggml_tensor *x = ggml_scale(net, net.input(kHidden, 2), 3);
            ggml_tensor *normed = ggml_rms_norm_inplace(net, x, 1e-5F);
            ggml_tensor *y = product(net, ggml_mul(net, normed, net.parameter(kHidden)), kHidden);
            return ggml_add(net, y, x);
        },
        {"linear residual"});
}

TEST_P(Llama, QKAndVShareOneRoundedNormBeyondTwoTokens) {
    for (const int64_t tokens : {2, 3}) {
        const auto build = [&](Net &net) {
            ggml_tensor *x = net.input(kHidden, tokens);
            for (int layer = 0; layer < 2; layer++) {
                x = ggml_mul(net, ggml_rms_norm(net, x, 1e-5F), net.parameter(kHidden));
                ggml_tensor *q = ggml_scale(net, product(net, x, 128), 2);
                ggml_tensor *k = product(net, x, 64), *v = product(net, x, 64);
                x = ggml_concat(net, ggml_concat(net, q, k, 0), v, 0);
            }
            return x;
        };
        const Calls shared = {"normalize", "shared linear", "shared linear", "shared linear",
                              "normalize", "shared linear", "shared linear", "shared linear"};
        expect(build, tokens > 2 ? shared : Calls(6, "linear"), tokens > 2 ? kRounded : kExact);
    }
}

TEST_P(Llama, ASharedNormIsWrittenOnlyIfSomethingElseWantsIt) {
    for (const std::string wanted : {"no", "by a reader", "as an output"}) {
        SCOPED_TRACE(wanted);
        const auto build = [&](Net &net) {
            ggml_tensor *wide = net.input(kWide, 5);
            ggml_tensor *x = ggml_view_2d(net, wide, kHidden, 5, wide->nb[1], 64);
            x = ggml_mul(net, ggml_rms_norm(net, x, 3), net.parameter(kHidden));
            ggml_tensor *q = product(net, x, 64), *y = ggml_concat(net, q, product(net, x, 32), 0);
            if (wanted == "as an output")
                ggml_set_output(x);
            return wanted == "by a reader" ? ggml_concat(net, y, x, 0) : y;
        };
        Calls calls(2, "shared linear");
        if (wanted == "no")
            calls.insert(calls.begin(), "normalize");
        expect(build, calls, kRounded);
    }
}

TEST_P(Llama, ProductsOfOneXMoveTogetherUnlessTheyNeedWhatLiesBetween) {
    for (const bool needs : {false, true}) {
        std::vector<ggml_tensor *> nodes;
        const auto build = [&](Net &net) {
            ggml_tensor *x = net.input(kHidden, 2);
            ggml_tensor *q = net.expand(ggml_scale(net, product(net, x, 64), 2));
            ggml_tensor *k = product(net, x, 64);
            k = ggml_add(net, k, needs ? q : net.parameter(64));
            nodes = {q, k};
            return ggml_concat(net, q, k, 0);
        };
        expect(build, {"linear", needs ? "linear residual" : "linear bias"});
        Net net(device);
        net.plan(build(net));
        EXPECT_EQ(net.place_of(nodes[0]) < net.place_of(nodes[1]), needs);
    }
}

TEST_P(Llama, AnXThatChangesBetweenProductsIsNotShared) {
    expect(
        [](Net &net) {
            ggml_tensor *x = ggml_scale(net, net.input(kHidden, 4), 2);
            ggml_tensor *before = net.expand(product(net, x, 64));
            net.expand(ggml_scale_inplace(net, x, 3));
            return ggml_concat(net, before, product(net, x, 64), 0);
        },
        {"linear", "linear"});
}

TEST_P(Llama, ALoraIsAddedToTheProductThatFfkMakes) {
    expect(
        [](Net &net) {
            const auto adapted = [&](ggml_tensor *x, int64_t rows) {
                ggml_tensor *base = product(net, x, rows);
                ggml_tensor *low = product(net, x, 4, GGML_TYPE_F32);
                return ggml_add(net, base,
                                ggml_scale(net, product(net, low, rows, GGML_TYPE_F32), 2));
            };
            ggml_tensor *x = net.input(kHidden, 2), *gate = adapted(x, 128), *up = adapted(x, 128);
            return adapted(ggml_swiglu_split(net, gate, up), 64);
        },
        Calls(3, "linear"));
}

TEST_P(Llama, AMatrixOnTheHostCutsTheFfnInTwo) {
    expect(
        [](Net &net) {
            Ffn ffn(net);
            ggml_tensor *x = net.input(kHidden, 2);
            net.on_host = true;
            ffn.down = net.weights(GGML_TYPE_Q8_0, kWide, kHidden);
            return ffn(net, x);
        },
        {"norm linear silu"}, kRounded);
}

TEST_P(Llama, ARoutedBlockIsOneCallWithItsSumAndResidual) {
    for (const int64_t tokens : {1, 8, 40}) {
        expect([&](Net &net) { return Routed{}(net, tokens); }, {"moe silu sum residual"});
        expect([&](Net &net) { return Routed{.biased = true}(net, tokens); },
               {"moe swiglu_clamped bias bias bias sum residual"});
    }
}

TEST_P(Llama, AnExpertOfMinusOneAddsNothing) {
    expect([](Net &net) { return Routed{true, {0, -1, 5, -1, -1, -1}}(net, 2); },
           {"moe swiglu_clamped bias bias bias sum residual"});
}

TEST_P(Llama, AnythingButThePlainSumOfTheExpertsStaysWithGgml) {
    const Routed scaled = {.after_down = [](Net &net, ggml_tensor *y) {
        return ggml_mul(net, y, net.input(1, kSlots, y->ne[2]));
    }};
    const Routed repeated = {.slot_of = [](int64_t slot) { return slot / 2; }};
    for (const Routed &routed : {scaled, repeated})
        expect([&](Net &net) { return routed(net, 4); }, {"moe silu"});
}

// A model may have gate and up in one matrix, whose halves ggml then joins.
TEST_P(Llama, ExpertsAloneTakeARowForEachTokenOrEachSlot) {
    for (const int64_t rows : {1, 2}) {
        const auto build = [&](Net &net) {
            ggml_tensor *matrices = net.weights(GGML_TYPE_Q5_K, kHidden, 64, kExperts);
            ggml_tensor *x = net.input(kHidden, rows, 3);
            return ggml_mul_mat_id(net, matrices, x, net.integers({4, 1, 0, 5, 1, 2}, 2));
        };
        expect(build, {"linear"});
    }
}

} // namespace
