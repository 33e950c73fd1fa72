#include "cli/attach.h"

#include <errno.h>
#include <sys/utsname.h>

#include "cli/table.h"
#include "cli/terminal.h"
#include "host/mapping.h"

static const char *host_of(const struct invocation *call)
{
    static struct utsname system;
    const char *host = option_value(call->line, OPTION_HOST);

    if (!host)
        host = environment_value("BERTH_HOST");
    if (!host)
        uname(&system);
    return host ? host : system.nodename;
}

static void print_progress(const char *sentence)
{
    terminal_note("%s", sentence);
}

static struct mapping_request request_of(const struct invocation *call)
{
    return (struct mapping_request){
        .key = {&call->client, call->tenant, call->operand, host_of(call)},
        .settings = {option_value(call->line, OPTION_MODE), switch_is_on(call, OPTION_DEDICATED)},
        .force = switch_is_on(call, OPTION_FORCE),
        .notify = print_progress,
    };
}

int attach_volume(struct invocation *call)
{
    const struct mapping_request request = request_of(call);
    AUTO(attachment_done) struct attachment attachment = {0};
    int r = attachment_create(&request.key, &request.settings, &attachment, &call->error);

    if (r < 0)
        return r;
    if (call->json) {
        json_print(attachment.document);
        return 0;
    }
    if (attachment.spent)
        terminal_note("the credential is spent, so this line works only while %s keeps its "
                      "session; `berthctl volume map` gets a new one",
                      request.key.host);
    terminal_line(attachment.map_device);
    return 0;
}

int map_volume(struct invocation *call)
{
    const struct mapping_request request = request_of(call);
    struct mapping mapping;
    int r = mapping_map(&request, &mapping, &call->error);

    if (r < 0)
        return r;
    if (call->json) {
        json_auto_t *result = json_pack("{s:s, s:s}", "device", mapping.disk.node, "attachment_id",
                                        mapping.attachment_id);
        json_print(result);
    } else {
        terminal_line(mapping.disk.node);
    }
    return 0;
}

static int release(struct invocation *call,
                   int (*step)(const struct mapping_request *, struct client_error *))
{
    const struct mapping_request request = request_of(call);
    int r = step(&request, &call->error);

    if (r == 0)
        terminal_note("nothing to do: %s is not attached to host %s", request.key.volume,
                      request.key.host);
    return r;
}

int detach_volume(struct invocation *call)
{
    return release(call, mapping_detach);
}

int unmap_volume(struct invocation *call)
{
    return release(call, mapping_unmap);
}
