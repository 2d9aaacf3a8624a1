#include "tests/decoder/tiny_llama.h"

#include "tests/support/text.h"

namespace ffk_test::decoder {
namespace {

std::string gguf_name(std::string name) {
    static const std::string spellings[][2] = {
        {"model.embed_tokens", "token_embd"},
        {"model.norm", "output_norm"},
        {"lm_head", "output"},
        {"model.layers", "blk"},
        {"input_layernorm", "attn_norm"},
        {"post_attention_layernorm", "ffn_norm"},
        {"self_attn.o_proj", "attn_output"},
        {"self_attn.", "attn_"},
        {"mlp.", "ffn_"},
        {"_proj", ""},
    };
    for (const auto &[from, to] : spellings)
        if (contains(name, from))
            name.replace(name.find(from), from.size(), to);
    return name;
}

// Deals the two halves of each head's rows into one another.
std::string interleaved(const checkpoint::Tensor &matrix, size_t head_size) {
    const size_t rows = matrix.shape[0], row_bytes = matrix.bytes.size() / rows;
    std::string bytes;
    for (size_t row = 0; row < rows; row++) {
        const size_t within = row % head_size;
        const size_t source = row - within + within / 2 + within % 2 * (head_size / 2);
        bytes += matrix.bytes.substr(source * row_bytes, row_bytes);
    }
    return bytes;
}

} // namespace

void TinyLlama::save_gguf(const std::string &path) const {
    ffk_writer *writer = nullptr;
    require(ffk_writer_create_gguf(path.c_str(), nullptr, &writer));
    const std::shared_ptr<ffk_writer> owner(writer, ffk_writer_destroy);
    const std::string prefix = recipe.family + ".";
    const std::pair<std::string, int64_t> counts[] = {
        {"block_count", layers},
        {"embedding_length", hidden},
        {"attention.head_count", recipe.heads},
        {"attention.head_count_kv", recipe.kv_heads},
        {"attention.key_length", recipe.head_size},
        {"rope.dimension_count", recipe.head_size},
    };
    require(ffk_writer_set_metadata(writer, "general.architecture", recipe.family.c_str()));
    for (const auto &[key, count] : counts)
        require(ffk_writer_set_uint32(writer, (prefix + key).c_str(), count));
    require(ffk_writer_set_float(writer, (prefix + "rope.freq_base").c_str(), theta));
    require(ffk_writer_set_float(writer, (prefix + "attention.layer_norm_rms_epsilon").c_str(),
                                 epsilon));

    std::vector<checkpoint::Tensor> tensors = weights.tensors;
    for (checkpoint::Tensor &tensor : tensors) {
        if (recipe.family == "llama" &&
            (contains(tensor.name, "q_proj") || contains(tensor.name, "k_proj")))
            tensor.bytes = interleaved(tensor, recipe.head_size);
        tensor.name = gguf_name(tensor.name);
        const ffk_tensor added = {FFK_SIZED(ffk_tensor),
                                  .name = tensor.name.c_str(),
                                  .type = type_of(tensor.shape),
                                  .rank = int32_t(tensor.shape.size()),
                                  .shape = tensor.shape.data(),
                                  .data = tensor.bytes.data(),
                                  .bytes = std::ssize(tensor.bytes)};
        require(ffk_writer_add_tensor(writer, &added));
    }
    require(ffk_writer_finish(writer, nullptr, nullptr));
}

} // namespace ffk_test::decoder
