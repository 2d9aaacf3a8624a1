#include "tests/cli/program.h"

#include "tests/support/text.h"

#include <csignal>
#include <fcntl.h>
#include <filesystem>
#include <sys/wait.h>
#include <unistd.h>

namespace ffk_test::cli {
namespace {

[[noreturn]] void become(const std::vector<char *> &argv, const char *directory, int out,
                         const char *err, const std::map<int, rlim_t> &limits) {
    for (const auto &[resource, most] : limits)
        if (const rlimit limit = {most, most}; setrlimit(resource, &limit) != 0)
            _exit(127);
    // A test runner in the background ignores SIGINT, and the program would inherit that.
    signal(SIGINT, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    const int errors = creat(err, 0600);
    if (errors >= 0 && chdir(directory) == 0 && dup2(out, STDOUT_FILENO) >= 0 &&
        dup2(errors, STDERR_FILENO) >= 0)
        execv(argv[0], argv.data());
    _exit(127);
}

std::string read_to_end(int descriptor) {
    std::string all;
    char piece[4096];
    for (ssize_t size = 0; (size = read(descriptor, piece, sizeof piece)) > 0;)
        all.append(piece, size);
    return all;
}

} // namespace

Outcome Program::ffk(Words words, const std::function<void(pid_t)> &meanwhile) const {
    words.insert(words.begin(),
                 std::filesystem::read_symlink("/proc/self/exe").parent_path() / "ffk");
    std::vector<char *> argv;
    for (std::string &word : words)
        argv.push_back(word.data());
    argv.push_back(nullptr);

    const Folder logs;
    const std::string err = logs / "stderr";
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        throw std::runtime_error("cannot make a pipe");
    const std::string plug(meanwhile ? fcntl(ends[1], F_GETPIPE_SZ) : 0, ' ');
    EXPECT_EQ(write(ends[1], plug.data(), plug.size()), std::ssize(plug));
    const pid_t child = fork();
    if (child < 0)
        throw std::runtime_error("cannot start a process");
    if (child == 0)
        become(argv, folder.path.c_str(), ends[1], err.c_str(), limits);
    close(ends[1]);
    if (meanwhile)
        meanwhile(child);
    const std::string out = read_to_end(ends[0]).substr(plug.size());
    close(ends[0]);
    int status = 0;
    rusage usage{};
    wait4(child, &status, 0, &usage);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), out, logs.read("stderr"),
            usage.ru_maxrss * 1024};
}

testing::AssertionResult Program::refuses(const Words &words, const Words &message) const {
    const Outcome outcome = ffk(words);
    bool as_wanted = outcome.status == 2;
    for (const std::string &part : message)
        as_wanted &= contains(outcome.err, part);
    return testing::AssertionResult(as_wanted) << testing::PrintToString(outcome);
}

void Program::add_ffn(Model &model, const std::string &prefix) {
    model.set(tensor(prefix + ".gate_proj.weight", BF16, {intermediate, hidden}));
    model.set(tensor(prefix + ".up_proj.weight", BF16, {intermediate, hidden}));
    model.set(tensor(prefix + ".down_proj.weight", BF16, {hidden, intermediate}));
}

Model Program::dense_model(int layers) {
    Model model;
    model.set(tensor("model.embed_tokens.weight", BF16, {10, hidden}));
    for (int layer = 0; layer < layers; layer++) {
        const std::string prefix = "model.layers." + std::to_string(layer);
        model.set(tensor(prefix + ".self_attn.q_proj.weight", BF16, {8, hidden}));
        model.set(tensor(prefix + ".post_attention_layernorm.weight", BF16, {hidden}));
        add_ffn(model, prefix + ".mlp");
    }
    return model;
}

void Program::write_model(const Model &model, const std::string &type) const {
    std::filesystem::create_directory(folder / "model");
    folder.write("model/model.safetensors", model.file());
    folder.write("model/config.json", R"({"vocab_size": 10, "model_type": ")" + type + "\"}");
}

} // namespace ffk_test::cli
