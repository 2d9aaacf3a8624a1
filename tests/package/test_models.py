"""Whole accelerated models against stock transformers."""

import pytest
import tiny
import torch
import transformers
from checks import BOUNDS, calls_of, worst_error
from test_every_family import REFUSED, RUNS

import ffk

# A layer's error is below 1e-5. Four layers and a head magnify it.
LIMIT = 1e-4
CASES = RUNS | {case: changes for case, (changes, _) in REFUSED.items()}
# What is left of a case besides routers, and words of the reason.
LEFT = {
    "apertus": "it also has act_fn",
    "bitnet": "it also has ffn_sub_norm",
    "deepseek_v3-unshared": "is empty",
    "falcon_h1-multipliers": "none of ffk's activations",
    "gemma3n_text-sparse": "none of ffk's activations",
    "llama4": "transformers' interface for experts",
}
OWN_ROUTERS = ["deepseek_v2-groups", "deepseek_v4-hashed", "gemma4-experts", "hunyuan_v1_moe"]
OWN_ROUTERS += ["phimoe", "llama4"]


def make(case, device):
    if (name := case.split("-")[0]) not in transformers.CONFIG_MAPPING:
        pytest.skip(f"transformers {transformers.__version__} has no {name}")
    return tiny.make(name, CASES[case]).to(device)


@pytest.mark.parametrize("case", CASES)
def test_logits(case, device):
    model, ids = make(case, device), tiny.TOKENS.to(device)
    wanted = model(input_ids=ids, use_cache=False).logits
    report = ffk.accelerate(model, max_tokens=None)
    got, calls = calls_of(lambda: model(input_ids=ids, use_cache=False).logits)
    assert worst_error(got, wanted) < LIMIT

    names = {module: name for name, module in model.named_modules()}
    layers = tuple(f"{names[layer]}." for layer in tiny.layers_of(model))
    replaced = [text for name, text in report.replaced.items() if name.startswith(layers)]
    for op, word in {"ffn": "MLP", "moe": "experts", "route": "router"}.items():
        assert calls.get(op, 0) == sum(word in text for text in replaced)
    left = {name: why for name, why in report.left.items() if name.startswith(layers)}
    routers = [left.pop(name) for name in list(left) if name.endswith((".gate", ".router"))]
    assert not routers or case in OWN_ROUTERS, routers
    assert all(LEFT[case] in why for why in left.values()) if case in LEFT else not left, left
    assert left if case in LEFT else replaced


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("case", ["gemma3", "gpt2", "gpt_oss", "qwen2_moe", "deepseek_v3"])
def test_16_bit_blocks(case, dtype, device):
    """A token whose experts nearly tie may get others, so the median token is judged."""
    model = make(case, device).to(dtype)
    block = tiny.layers_of(model)[-1].mlp
    x = torch.randn(1, 21, 128, device=device, dtype=dtype)

    def run():
        y = block(x)
        return (y[0] if isinstance(y, tuple) else y)[0]

    wanted = run()
    assert not ffk.accelerate(block).left
    got, calls = calls_of(run)
    assert calls and got.dtype == dtype
    assert sorted(map(worst_error, got, wanted))[10] < BOUNDS[dtype]


def test_t5(device):
    config = transformers.T5Config(
        d_model=64, d_ff=96, num_layers=1, vocab_size=64, feed_forward_proj="gated-gelu"
    )
    model, ids = transformers.T5Model(config).eval().to(device), tiny.TOKENS.to(device)
    wanted = model(input_ids=ids, decoder_input_ids=ids)[0]
    assert len(ffk.accelerate(model).replaced) == 2
    assert worst_error(model(input_ids=ids, decoder_input_ids=ids)[0], wanted) < LIMIT


def test_a_trained_model_generates_the_same_tokens(device):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        stock = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    model = ffk.from_pretrained(name, dtype=torch.float32, device_map=device)
    prompt = tokenizer("The history of the bicycle begins", return_tensors="pt").to(device)
    greedy = {"do_sample": False, "min_new_tokens": 32, "max_new_tokens": 32}
    got, calls = calls_of(lambda: model.generate(**prompt, **greedy))
    assert calls == {"ffn": 30 * 32}
    assert torch.equal(got, stock.to(device).generate(**prompt, **greedy))
