// How an operator is registered. python/ffk/registration.py adds what tracing and autograd need.
#pragma once

#include "tensors.h"

#include <torch/csrc/stable/library.h>

#include <string>

namespace ffk_torch {

using Boxed = void(StableIValue *, uint64_t, uint64_t);

// `signature` is the schema without the name. The operator lasts as long as the process.
inline void define(const std::string &name, const std::string &signature, Boxed *kernel) {
    using Library = torch::stable::detail::StableLibrary;
    static auto &schemas =
        *new Library(Library::Kind::FRAGMENT, "ffk", nullptr, __FILE__, __LINE__);
    static auto &cpu = *new Library(Library::Kind::IMPL, "ffk", "CPU", __FILE__, __LINE__);
    static auto &cuda = *new Library(Library::Kind::IMPL, "ffk", "CUDA", __FILE__, __LINE__);
    schemas.def((name + signature).c_str());
    cpu.impl(name.c_str(), kernel);
    cuda.impl(name.c_str(), kernel);
}

template <auto function> struct WithoutGradients;

template <typename Result, typename... Arguments, Result (*function)(Arguments...)>
struct WithoutGradients<function> {
    static Result call(Arguments... arguments) {
        if (aoti_torch_grad_mode_is_enabled())
            refuse("the operators that end in _no_grad need torch.no_grad()");
        return function(arguments...);
    }
};

// The stable ABI cannot tell whether a tensor requires a gradient, so that check is Python's and
// takes longer than a small layer. The twin NAME_no_grad skips it, and is refused in grad mode.
template <auto function> void define_twins(const std::string &name, const std::string &signature) {
    define(name, signature, TORCH_BOX(function));
    define(name + "_no_grad", signature, TORCH_BOX(&WithoutGradients<function>::call));
}

} // namespace ffk_torch
