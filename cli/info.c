/* ffk info */
#include "cli/options.h"
#include "cli/session.h"

static void print_device(const cli_session *session) {
    const ffk_context_info *info = &session->info;
    cli_field(cli_session_device(session).text, "%s", info->name);
    if (info->device == FFK_DEVICE_CUDA) {
        cli_field("", "compute capability %d.%d, %s", info->compute_capability / 10,
                  info->compute_capability % 10,
                  cli_count(info->processors, "multiprocessor").text);
        cli_field("", "CUDA driver %d.%d, runtime %d.%d", info->driver_version / 1000,
                  info->driver_version % 1000 / 10, info->runtime_version / 1000,
                  info->runtime_version % 1000 / 10);
    } else {
        cli_field("", "%s", cli_count(info->processors, "thread").text);
    }
    cli_field("", "memory %s, cache %s",
              info->memory_bytes ? cli_bytes(info->memory_bytes).text : "unknown",
              info->cache_bytes ? cli_bytes(info->cache_bytes).text : "unknown");
    cli_field("", "features: %s", *info->features ? info->features : "none");
}

static ffk_status describe(ffk_context_desc desc, ffk_device device, int32_t ordinal) {
    desc.device = device;
    desc.ordinal = ordinal;
    cli_session session;
    ffk_status status = cli_session_open(&desc, &session);
    if (status == FFK_OK)
        print_device(&session);
    cli_session_close(&session);
    return status;
}

static ffk_status info(const cli_options *options, bool *check_failed) {
    (void)check_failed;
    const ffk_context_desc desc = options->context;
    cli_field("ffk", "%s", ffk_version());
    if (desc.device != FFK_DEVICE_AUTO)
        return describe(desc, desc.device, desc.ordinal);

    CLI_TRY(describe(desc, FFK_DEVICE_CPU, 0));
    /* Device 0 is tried even if there is none, because the failure says why. */
    int32_t count = ffk_cuda_device_count();
    for (int32_t ordinal = 0; ordinal == 0 || ordinal < count; ordinal++)
        if (describe(desc, FFK_DEVICE_CUDA, ordinal) != FFK_OK)
            cli_field("cuda", "%s: %s", count ? "unusable" : "none", ffk_last_error());
    return FFK_OK;
}

const cli_command cli_info_command = {
    .name = "info",
    .usage = "info [OPTION]...",
    .description = "Shows ffk's version and every device, or only the one that --device names.",
    .run = info,
};
