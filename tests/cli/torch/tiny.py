"""A tiny seeded model of any type that transformers has, and what its layers compute."""

import dataclasses
import inspect

import torch
import transformers

# Each config takes those that it has.
SMALL = {
    **dict.fromkeys(["hidden_size", "n_embd", "embed_dim", "out_hidden_size"], 128),
    **dict.fromkeys(["intermediate_size", "ffn_hidden_size", "n_inner"], 160),
    **dict.fromkeys(["intermediate_size_mlp", "shared_intermediate_size"], 192),
    "moe_intermediate_size": 96,
    "shared_expert_intermediate_size": 224,
    "moe_shared_expert_intermediate_size": 224,
    **dict.fromkeys(["num_hidden_layers", "n_layer"], 4),
    **dict.fromkeys(["num_attention_heads", "num_key_value_heads", "n_head", "num_heads"], 4),
    **dict.fromkeys(["head_dim", "global_head_dim", "v_head_dim", "linear_head_dim"], 32),
    **dict.fromkeys(["qk_rope_head_dim", "qk_nope_head_dim", "kv_lora_rank", "q_lora_rank"], 16),
    **dict.fromkeys(["vocab_size", "vocab_size_per_layer_input"], 64),
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts"], 8),
    "moe_num_experts": 8,
    **dict.fromkeys(["num_experts_per_tok", "moe_k", "moe_topk", "top_k_experts"], 2),
    **dict.fromkeys(["first_k_dense_replace", "num_dense_layers", "depth"], 1),
    **dict.fromkeys(["mamba_n_heads", "mamba_num_heads", "linear_num_heads", "index_n_heads"], 8),
    **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads"], 2),
    **dict.fromkeys(["mamba_d_state", "ssm_state_size", "mamba_head_dim", "mamba_chunk_size"], 16),
    "mamba_d_ssm": 128,
    "n_group": 4,
    "topk_group": 2,
    "routed_scaling_factor": 1.5,
    "num_kv_shared_layers": 0,
    "max_position_embeddings": 256,
    **dict.fromkeys(["rms_norm_eps", "norm_eps", "layer_norm_epsilon"], 0.01),
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
BLOCKS = ("mlp", "feed_forward", "block_sparse_moe", "shared_mlp", "mixer")
TOKENS = torch.arange(3, 27)[None]


def small_settings(kind, changes):
    names = {field.name for field in dataclasses.fields(kind)}
    names |= set(inspect.signature(kind.__init__).parameters)
    return {name: value for name, value in SMALL.items() if name in names} | changes


def small_config(model_type, changes):
    kind = transformers.CONFIG_MAPPING[model_type]
    if "text_config" not in kind.sub_configs:
        return kind(**small_settings(kind, changes))
    usual, parts = kind(), {}
    for name in kind.sub_configs:
        if (part := getattr(usual, name)) is not None:
            own = changes if name == "text_config" else {"num_hidden_layers": 1}
            parts[name] = type(part)(**small_settings(type(part), own))
    return kind(**parts)


def loader_of(config):
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def make(model_type, changes):
    """Fresh models have zero biases, flat norms and inputs too small to bend an activation."""
    config = small_config(model_type, changes)
    model = loader_of(config).from_config(config, dtype=torch.float32).eval()
    for name, tensor in model.state_dict().items():
        if name.endswith(("e_score_correction_bias", "expert_bias")):
            tensor.normal_(0, 0.1)
        elif tensor.is_floating_point() and tensor.dim() > 0 and tensor.numel() > 0:
            tensor.normal_(0, 0.5 if tensor.dim() == 1 else tensor.shape[-1] ** -0.5)
    return model


def layers_of(model):
    decoder = model.get_decoder()
    for holder in (decoder, model.base_model):
        for name in ("layers", "h"):
            if hasattr(holder, name):
                return getattr(holder, name)
    return decoder.model.layers


def record(model):
    """For each layer, the first input and the output of each of its modules in one pass."""
    calls = [{} for _ in layers_of(model)]

    def first(value):
        value = value[0] if isinstance(value, tuple) else value
        return value.flatten(0, -2).clone() if torch.is_tensor(value) and value.dim() > 1 else None

    def note(found, name):
        return lambda _, inputs, output: found.update(
            {name: (first(inputs or None), first(output))}
        )

    hooks = [
        module.register_forward_hook(note(found, name))
        for found, layer in zip(calls, layers_of(model), strict=True)
        for name, module in layer.named_children()
    ]
    model(input_ids=TOKENS)
    for hook in hooks:
        hook.remove()
    return calls


def blocks_in(layer):
    """A layer of Nemotron-H is one mixer of any kind."""
    found = [name for name in BLOCKS if getattr(layer, name, None) is not None]
    return [n for n in found if n != "mixer" or type(layer.mixer).__name__.endswith(("MLP", "MoE"))]


def norm_input(layer, calls, x):
    """What went into the RMSNorm from which `x` came, or None if it came from elsewhere."""
    for name, (given, output) in calls.items():
        is_rms = "RMSNorm" in type(getattr(layer, name)).__name__
        if is_rms and output.shape == x.shape and torch.equal(output, x):
            return given
    return None
