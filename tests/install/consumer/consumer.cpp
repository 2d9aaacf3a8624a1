// The headers as C++11 sees them, without designated initializers.
#include <ffk/checkpoint.h>

#include "layer.h"

#include <iostream>
#include <memory>
#include <stdexcept>

namespace {

void require(ffk_status status) {
    if (status != FFK_OK)
        throw std::runtime_error(ffk_last_error());
}

template <typename T> T sized() {
    T value{};
    value.struct_size = sizeof value;
    return value;
}

template <typename T, typename Create, typename... Arguments>
std::shared_ptr<T> own(void (*destroy)(T *), Create create, Arguments... arguments) {
    T *object = nullptr;
    require(create(arguments..., &object));
    return {object, destroy};
}

bool runs_the_layer() {
    const auto writer = own(ffk_writer_destroy, ffk_writer_create, nullptr);
    const int64_t shape[] = {2, 2};
    auto tensor = sized<ffk_tensor>();
    tensor.type = FFK_TYPE_F32;
    tensor.rank = 2;
    tensor.shape = shape;
    tensor.data = matrix;
    tensor.bytes = sizeof matrix;
    for (const char *name : tensor_names) {
        tensor.name = name;
        require(ffk_writer_add_tensor(writer.get(), &tensor));
    }
    const void *file = nullptr;
    size_t bytes = 0;
    require(ffk_writer_finish(writer.get(), &file, &bytes));

    const auto model = own(ffk_checkpoint_close, ffk_checkpoint_open_memory, file, bytes, nullptr);
    const auto context = own(ffk_context_destroy, ffk_context_create, nullptr);
    const auto stream = own(ffk_stream_destroy, ffk_stream_create, context.get());
    const auto ffn =
        own(ffk_op_destroy, ffk_checkpoint_load_layer, model.get(), stream.get(), 0, nullptr);

    float values[2] = {token[0], token[1]};
    auto x = sized<ffk_view>();
    x.data = values;
    x.memory = FFK_MEMORY_HOST;
    x.type = FFK_TYPE_F32;
    x.rows = 1;
    x.cols = 2;
    auto args = sized<ffk_args>();
    args.x = args.y = &x;
    require(ffk_run(ffn.get(), stream.get(), &args));
    std::cout << "C++, ffk " << ffk_version() << ": y = [" << values[0] << ", " << values[1]
              << "]\n";
    return is_the_answer(values);
}

} // namespace

int main() {
    try {
        return runs_the_layer() ? 0 : 1;
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
