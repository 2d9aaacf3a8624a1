/* The part of body.h that applies activations. It is plain C without branches or calls, which every
 * build vectorises to the same bits. Only the GELU that needs erfcf() goes value by value. */

/* Comparisons with NaN are false, so these two return it where fminf and fmaxf would drop it. */
FFK_INLINE float at_most(float x, float limit) {
    return x > limit ? limit : x;
}

FFK_INLINE float at_least(float x, float limit) {
    return x < limit ? limit : x;
}

/* e^x for x <= 0, as 2^n * e^r with |r| <= ln(2) / 2. Taylor's series to r^7 is then off by less
 * than a tenth of the last bit. */
FFK_INLINE float exp_of_negative(float x) {
    const float anchor = 0x1.8p23F;      /* Its last bit is worth 1. */
    const float ln2_high = 0x1.62E4p-1F; /* Short, so that its product with n is exact. */
    const float ln2_low = 0x1.7F7D1Cp-20F;
    x = at_least(x, -104.0F); /* This rounds to 0 already. */
    const float anchored = x * 1.44269504F + anchor;
    const float n = anchored - anchor;
    const float r = (x - n * ln2_high) - n * ln2_low;
    static const float terms[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F};
    float series = 1.0F / 5040;
    FFK_UNROLL for (size_t i = 0; i < sizeof terms / sizeof *terms; i++) {
        series = series * r + terms[i];
    }
    /* In two factors, because 2^n may be subnormal. */
    return series * ffk_float_of((ffk_bits_of(anchored) + 127U + 64U) << 23) * 0x1p-64F;
}

/* The exponential is at most 1, so it never overflows. */
FFK_INLINE float sigmoid(float x) {
    const float e = exp_of_negative(-fabsf(x));
    return (x < 0.0F ? e : 1.0F) / (1.0F + e);
}

/* The factor falls faster than x grows, so the limit at minus infinity is 0 and not NaN. */
FFK_INLINE float damp(float x, float factor) {
    return factor == 0.0F ? copysignf(0.0F, x) : x * factor;
}

FFK_INLINE float activation_of(ffk_activation activation, float alpha, float limit, float x) {
    switch (activation) {
    case FFK_ACTIVATION_SILU:
        return damp(x, sigmoid(x));
    case FFK_ACTIVATION_GELU_TANH:
        /* (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u. */
        return damp(x, sigmoid(1.5957691216F * (x + 0.044715F * x * x * x)));
    case FFK_ACTIVATION_GELU_ERF:
        return damp(x, 0.5F * erfcf(-0.7071067812F * x));
    case FFK_ACTIVATION_RELU:
        return at_least(x, 0.0F);
    case FFK_ACTIVATION_RELU_SQUARED:
        return at_least(x, 0.0F) * at_least(x, 0.0F);
    default:
        x = at_most(x, limit);
        return damp(x, sigmoid(alpha * x));
    }
}

FFK_INLINE void apply(ffk_activation activation, float alpha, float limit, int64_t count,
                      float *values) {
    for (int64_t i = 0; i < count; i++) {
        values[i] = activation_of(activation, alpha, limit, values[i]);
    }
}

static void activate(const ffk_epilogue *epilogue, int64_t count, ffk_cpu_strip *strip) {
    const float alpha = epilogue->alpha;
    const float limit = epilogue->limit;
    const float up_offset = epilogue->activation == FFK_ACTIVATION_SWIGLU_CLAMPED ? 1.0F : -0.0F;
    float *up = strip->sums[FFK_UP];
    float *argument = strip->sums[epilogue->gated ? FFK_GATE : FFK_UP];
    switch (epilogue->activation) {
        CASE(FFK_ACTIVATION_SILU, apply, alpha, limit, count, argument);
        CASE(FFK_ACTIVATION_GELU_TANH, apply, alpha, limit, count, argument);
        CASE(FFK_ACTIVATION_GELU_ERF, apply, alpha, limit, count, argument);
        CASE(FFK_ACTIVATION_RELU, apply, alpha, limit, count, argument);
        CASE(FFK_ACTIVATION_RELU_SQUARED, apply, alpha, limit, count, argument);
    case FFK_ACTIVATION_SWIGLU_CLAMPED:
    case FFK_ACTIVATION_SILU_CLAMPED:
        apply(FFK_ACTIVATION_SWIGLU_CLAMPED, alpha, limit, count, argument);
        for (int64_t i = 0; i < count; i++) {
            up[i] = at_least(at_most(up[i], limit), -limit) + up_offset;
        }
        break;
    default:
        break;
    }
    for (int64_t i = 0; epilogue->gated && i < count; i++) {
        up[i] *= strip->sums[FFK_GATE][i];
    }
}
