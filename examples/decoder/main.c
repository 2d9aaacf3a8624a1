/* Token ids in, and the most likely token ids out. */
#include "../failure.h"
#include "decoder.h"

#include <ctype.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: ffk_decoder MODEL TOKEN... [options]\n"
    "\n"
    "Continues a prompt of token ids greedily, and prints the new ids. MODEL is a Hugging Face\n"
    "folder or a GGUF file, of the architecture llama, mistral, qwen2, mixtral or qwen2_moe.\n"
    "\n"
    "  --generate N            how many tokens (default: 32)\n"
    "  --device auto|cpu|cuda\n"
    "  --activations f32|bf16  default: bf16 on a GPU unless the weights are f32; else f32\n"
    "  --quantize-activations  round the inputs of GGUF's block formats, and of FFNs whose\n"
    "                          checkpoint asks for it, to 8 bits: faster on a CPU, less exact\n"
    "  --threads N             on a CPU (default: all that may run)\n"
    "  --logits FILE           write the logits at every position, as safetensors\n";

/* Keeps the size of the cache inside 64 bits. */
static const int most_positions = 1 << 20;
static const int most_threads = 1024;

typedef struct request {
    bool help;
    const char *model_path, *logits_path;
    char **prompt;
    int prompt_length, generate, threads;
    ffk_device device;
    decoder_options options;
} request;

static ffk_status parse_number(const char *what, const char *text, int least, int most,
                               int *number) {
    char *end;
    const long value = strtol(text, &end, 10);
    REQUIRE(isdigit((unsigned char)*text) && !*end && value >= least && value <= most,
            FFK_ERROR_INVALID, "%s is '%.40s'; it must be a number from %d to %d", what, text,
            least, most);
    *number = (int)value;
    return FFK_OK;
}

static ffk_status parse_flag(int flag, const char *text, request *asked) {
    switch (flag) {
    case 'a':
        REQUIRE(!strcmp(text, "f32") || !strcmp(text, "bf16"), FFK_ERROR_INVALID,
                "--activations is '%.40s'; it must be f32 or bf16", text);
        asked->options.activations = strcmp(text, "f32") ? FFK_TYPE_BF16 : FFK_TYPE_F32;
        return FFK_OK;
    case 'd':
        asked->device = !strcmp(text, "cpu")    ? FFK_DEVICE_CPU
                        : !strcmp(text, "cuda") ? FFK_DEVICE_CUDA
                                                : FFK_DEVICE_AUTO;
        REQUIRE(asked->device != FFK_DEVICE_AUTO || !strcmp(text, "auto"), FFK_ERROR_INVALID,
                "--device is '%.40s'; it must be auto, cpu or cuda", text);
        return FFK_OK;
    case 'g':
        return parse_number("--generate", text, 1, most_positions, &asked->generate);
    case 'h':
        asked->help = true;
        return FFK_OK;
    case 'l':
        asked->logits_path = text;
        return FFK_OK;
    case 'q':
        asked->options.quantize_activations = true;
        return FFK_OK;
    case 't':
        return parse_number("--threads", text, 1, most_threads, &asked->threads);
    default: /* getopt_long() has said what is wrong. */
        return ffk_set_last_error(FFK_ERROR_INVALID, "see 'ffk_decoder --help'");
    }
}

static ffk_status parse(int argc, char **argv, request *asked) {
    static const struct option flags[] = {
        {"activations", required_argument, NULL, 'a'},
        {"device", required_argument, NULL, 'd'},
        {"generate", required_argument, NULL, 'g'},
        {"help", no_argument, NULL, 'h'},
        {"logits", required_argument, NULL, 'l'},
        {"quantize-activations", no_argument, NULL, 'q'},
        {"threads", required_argument, NULL, 't'},
        {0},
    };
    *asked = (request){.generate = 32};
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far. */
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;)
        TRY(parse_flag(flag, optarg, asked));
    if (asked->help)
        return FFK_OK;
    asked->model_path = argv[optind];
    asked->prompt = argv + optind + 1;
    asked->prompt_length = argc - optind - 1;
    REQUIRE(asked->prompt_length >= 1 && asked->prompt_length <= most_positions, FFK_ERROR_INVALID,
            "a model and 1 to %d tokens are needed; see 'ffk_decoder --help'", most_positions);
    return FFK_OK;
}

/* The last token to be generated is never fed back. */
static int positions_of(const request *asked) {
    return asked->prompt_length + asked->generate - 1;
}

static ffk_status most_likely(const float *logits, int64_t vocabulary, int *token) {
    *token = 0;
    for (int i = 0; i < vocabulary; i++) {
        REQUIRE(!isnan(logits[i]), FFK_ERROR_CORRUPT, "the model gives token %d a logit of NaN", i);
        if (logits[i] > logits[*token])
            *token = i;
    }
    return FFK_OK;
}

static ffk_status generate(const request *asked, decoder *runtime, ffk_writer *writer) {
    const int64_t vocabulary = decoder_vocabulary(runtime);
    const int positions = positions_of(asked);
    int token = 0;
    for (int position = 0; position < positions; position++) {
        if (position < asked->prompt_length)
            TRY(parse_number("a token", asked->prompt[position], 0, (int)vocabulary - 1, &token));
        const float *logits;
        TRY(decoder_step(runtime, token, &logits));
        if (writer)
            TRY(ffk_writer_write(writer, "logits", logits, (size_t)vocabulary * sizeof *logits));
        if (position + 1 < asked->prompt_length)
            continue;
        TRY(most_likely(logits, vocabulary, &token));
        printf("%d%c", token, position + 1 < positions ? ' ' : '\n');
        REQUIRE(fflush(stdout) == 0, FFK_ERROR_IO, "cannot write to standard output");
    }
    return FFK_OK;
}

typedef struct resources {
    ffk_checkpoint *checkpoint;
    ffk_context *context;
    decoder *runtime;
    ffk_writer *writer;
} resources;

static ffk_status serve(const request *asked, resources *held) {
    model described;
    TRY(ffk_checkpoint_open(asked->model_path, &held->checkpoint));
    TRY(model_describe(held->checkpoint, positions_of(asked), &described));
    const ffk_context_desc desc = {FFK_SIZED(ffk_context_desc), .device = asked->device,
                                   .threads = asked->threads};
    TRY(ffk_context_create(&desc, &held->context));
    TRY(decoder_create(held->context, &described, asked->options, &held->runtime));
    if (!asked->logits_path)
        return generate(asked, held->runtime, NULL);

    const int64_t shape[2] = {positions_of(asked), decoder_vocabulary(held->runtime)};
    const ffk_tensor logits = {FFK_SIZED(ffk_tensor), .name = "logits", .type = FFK_TYPE_F32,
                               .rank = 2, .shape = shape};
    TRY(ffk_writer_create(asked->logits_path, &held->writer));
    TRY(ffk_writer_add_tensor(held->writer, &logits));
    TRY(generate(asked, held->runtime, held->writer));
    return ffk_writer_finish(held->writer, NULL, NULL);
}

int main(int argc, char **argv) {
    request asked;
    resources held = {0};
    ffk_status status = parse(argc, argv, &asked);
    if (status == FFK_OK && asked.help)
        fputs(usage, stdout);
    else if (status == FFK_OK)
        status = serve(&asked, &held);
    if (status != FFK_OK)
        print_failure("ffk_decoder");

    ffk_writer_destroy(held.writer);
    decoder_destroy(held.runtime);
    ffk_context_destroy(held.context);
    ffk_checkpoint_close(held.checkpoint);
    return exit_status_of(status);
}
