// The tests define some of libffk's functions, to see the calls and to give a CPU a packed layout.
// There, packing inverts every byte, which spoils the result of any kernel that gets the wrong one.
#ifndef FFK_TESTS_LLAMA_CALLS_H
#define FFK_TESTS_LLAMA_CALLS_H

#include <string>
#include <vector>

// The runs since this was last called, each such as "norm ffn silu residual".
std::vector<std::string> take_calls();

#endif
