/* The command line, and the choice of each rank's device. sharded.c does the work. */
#include "../failure.h"
#include "gpu_sum.h"
#include "seeded_model.h"
#include "sharded.h"

#include <getopt.h>
#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

/* The library's bound on a token's error with 16-bit operands. */
#define TOLERANCE 1e-2

static const char usage[] =
    "usage: mpirun -n RANKS ffk_sharded [MODEL] [OPTION]...\n"
    "\n"
    "Runs one layer of MODEL, or a small seeded one, with a shard on each rank, and\n"
    "checks the sum against the whole layer. Defaults are in parentheses.\n"
    "\n"
    "  --split experts|intermediate   what the ranks divide (experts)\n"
    "  --device auto|cpu|cuda         auto takes GPUs if every rank can have its own\n"
    "  --layer N                      (0)\n"
    "  --tokens M                     seeded tokens (16)\n";

typedef struct request {
    const char *path, *device;
    sharded_job job;
    bool help;
} request;

static ffk_status parse_number(const char *flag, const char *text, int least, int64_t *value) {
    char *end = NULL;
    *value = strtoll(text, &end, 10);
    REQUIRE(end != text && !*end && *value >= least && *value <= INT_MAX, FFK_ERROR_INVALID,
            "%s is '%.40s'; it must be a whole number from %d to %d", flag, text, least, INT_MAX);
    return FFK_OK;
}

static ffk_status parse_flag(int flag, const char *text, request *asked) {
    switch (flag) {
    case 's':
        asked->job.by_experts = !strcmp(text, "experts");
        REQUIRE(asked->job.by_experts || !strcmp(text, "intermediate"), FFK_ERROR_INVALID,
                "--split is '%.40s'; it must be experts or intermediate", text);
        return FFK_OK;
    case 'd':
        asked->device = text;
        REQUIRE(!strcmp(text, "auto") || !strcmp(text, "cpu") || !strcmp(text, "cuda"),
                FFK_ERROR_INVALID, "--device is '%.40s'; it must be auto, cpu or cuda", text);
        return FFK_OK;
    case 'l':
        return parse_number("--layer", text, 0, &asked->job.layer);
    case 't':
        return parse_number("--tokens", text, 1, &asked->job.tokens);
    case 'h':
        asked->help = true;
        return FFK_OK;
    default: /* getopt_long() has said what is wrong. */
        return ffk_set_last_error(FFK_ERROR_INVALID, "see 'ffk_sharded --help'");
    }
}

static ffk_status parse(int argc, char **argv, request *asked) {
    static const struct option flags[] = {
        {"split", required_argument, NULL, 's'}, {"device", required_argument, NULL, 'd'},
        {"layer", required_argument, NULL, 'l'}, {"tokens", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},        {0}};
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread parses flags. */
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;)
        TRY(parse_flag(flag, optarg, asked));
    REQUIRE(argc - optind <= 1, FFK_ERROR_INVALID, "give at most one MODEL");
    asked->path = argv[optind];
    return FFK_OK;
}

/* The ranks of a machine take its GPUs in order. All ranks must use the same kind of device. */
static ffk_status open_device(const char *wanted, ffk_context **context, bool *gpu) {
    MPI_Comm machine;
    int local_rank = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank);
    MPI_Comm_free(&machine);
    int possible =
        strcmp(wanted, "cpu") != 0 && gpu_sum_available && local_rank < ffk_cuda_device_count();
    MPI_Allreduce(MPI_IN_PLACE, &possible, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    *gpu = possible || !strcmp(wanted, "cuda");
    const ffk_context_desc desc = {FFK_SIZED(ffk_context_desc),
                                   .device = *gpu ? FFK_DEVICE_CUDA : FFK_DEVICE_CPU,
                                   .ordinal = *gpu ? local_rank : 0};
    return ffk_context_create(&desc, context);
}

/* A failure ends the whole job, which frees everything. */
static ffk_status serve(request *asked, int rank, int ranks, bool *passed) {
    ffk_writer *seeded = NULL;
    ffk_checkpoint *model = NULL;
    bool gpu = false;
    double error = 0;
    TRY(open_device(asked->device, &asked->job.context, &gpu));
    TRY(asked->path ? ffk_checkpoint_open(asked->path, &model)
                    : seeded_model_open(&seeded, &model));
    asked->job.model = model;
    TRY(sharded_run(&asked->job, &error));
    *passed = error <= TOLERANCE;
    if (rank == 0)
        printf("the sum of %d rank%s, by %s, is within %.1e of the whole layer: %s\n", ranks,
               ranks == 1 ? "" : "s", gpu ? "NCCL" : "MPI", error, *passed ? "ok" : "FAILED");
    ffk_checkpoint_close(model);
    ffk_writer_destroy(seeded);
    ffk_context_destroy(asked->job.context);
    return FFK_OK;
}

int main(int argc, char **argv) {
    int rank = 0, ranks = 0, provided = 0;
    /* ffk's CPU back end has threads of its own, but only this one calls MPI. */
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    request asked = {.device = "auto", .job = {.tokens = 16, .by_experts = true}};
    bool passed = true;
    ffk_status status = parse(argc, argv, &asked);
    if (status == FFK_OK && !asked.help)
        status = serve(&asked, rank, ranks, &passed);
    else if (status == FFK_OK && rank == 0)
        fputs(usage, stdout);
    if (status != FFK_OK) {
        print_failure("ffk_sharded");
        MPI_Abort(MPI_COMM_WORLD, exit_status_of(status)); /* The others may be waiting for it. */
    }
    MPI_Finalize();
    return passed ? 0 : 1;
}
