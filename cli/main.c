/* The ffk program: picks the command, and turns its outcome into a message and an exit status. */
#include "bench/bench.h"
#include "cli/options.h"
#include "cli/terminal.h"

#include <locale.h>
#include <signal.h>
#include <string.h>

enum {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_BAD_INPUT = 2
};

static const char usage[] =
    "usage: ffk COMMAND [OPTION]...\n"
    "\n"
    "Runs, measures and quantises the feed-forward layers of language models.\n"
    "\n"
    "commands:\n"
    "  info             show the devices, CPU features and versions\n"
    "  inspect MODEL    show a model's layers, shapes, formats and bytes\n"
    "  run [MODEL]      apply one layer's FFN or experts, check it and time it\n"
    "  quantize MODEL   write a model with its FFN weights quantised\n"
    "  tune [MODEL]     find the fastest kernels on this GPU, and save them\n"
    "  bench [SUITE]    time the kernels beside their peers and the memory floor\n"
    "\n"
    "MODEL is a Hugging Face folder or a .safetensors or .gguf file. Every command\n"
    "takes --device auto|cpu|cuda[:N], --threads N and --help.\n"
    "\n"
    "exit status: 0 success; 1 a failed check or a device error; 2 bad input\n";

static const cli_command *const commands[] = {&cli_info_command, &cli_inspect_command,
                                              &cli_run_command, &cli_quantize_command,
                                              &cli_tune_command};

static int report_failure(ffk_status status) {
    fflush(stdout);
    cli_line(stderr, "ffk: %s", ffk_last_error());
    bool machine_failed = status == FFK_ERROR_DEVICE || status == FFK_ERROR_NO_DEVICE ||
                          status == FFK_ERROR_OUT_OF_MEMORY;
    return machine_failed ? EXIT_FAILED : EXIT_BAD_INPUT;
}

static int run_command(const cli_command *command, int argc, char **argv) {
    cli_options options;
    bool check_failed = false;
    ffk_status status = cli_parse(command, argc, argv, &options);
    if (status == FFK_OK && options.help)
        cli_print_help(command);
    else if (status == FFK_OK)
        status = command->run(&options, &check_failed);
    if (status != FFK_OK)
        return report_failure(status);
    return check_failed ? EXIT_FAILED : EXIT_OK;
}

/* The common flags may come before the command. This moves the command ahead of them. */
static void hoist_command(int argc, char **argv) {
    int at = 0;
    while (at < argc &&
           (strncmp(argv[at], "--device", 8) == 0 || strncmp(argv[at], "--threads", 9) == 0))
        at += strchr(argv[at], '=') ? 1 : 2;
    if (at < argc) {
        char *command = argv[at];
        memmove((void *)(argv + 1), (const void *)argv, (size_t)at * sizeof *argv);
        argv[0] = command;
    }
}

static int dispatch(int argc, char **argv) {
    if (argc < 1) {
        fputs(usage, stderr);
        return EXIT_BAD_INPUT;
    }
    hoist_command(argc, argv);
    if (strcmp(argv[0], "help") == 0 && argc > 1) {
        static char help_flag[] = "--help";
        argv[0] = argv[1];
        argv[1] = help_flag;
    }
    const char *name = argv[0];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        fputs(usage, stdout);
        return EXIT_OK;
    }
    if (strcmp(name, "--version") == 0) {
        cli_line(stdout, "ffk %s", ffk_version());
        return EXIT_OK;
    }
    if (strcmp(name, "bench") == 0)
        return ffk_bench_main(argc, argv);
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++)
        if (strcmp(name, commands[i]->name) == 0)
            return run_command(commands[i], argc, argv);
    return report_failure(
        CLI_FAIL(FFK_ERROR_INVALID, "unknown command '%s'; see 'ffk --help'", name));
}

int main(int argc, char **argv) {
    /* Only the character set is the user's: numbers keep their decimal point. */
    setlocale(LC_CTYPE, ""); /* NOLINT(concurrency-mt-unsafe): there is one thread so far. */
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    /* A file size limit then fails the write, which cleans up, instead of ending the process. */
    signal(SIGXFSZ, SIG_IGN);

    int status = dispatch(argc - 1, argv + 1);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_OK) {
        cli_line(stderr, "ffk: cannot write to standard output");
        return EXIT_FAILED;
    }
    return status;
}
