#include "cli/commands/volume_attach.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/output/table.h"
#include "cli/output/terminal.h"
#include "common/json/fields.h"
#include "common/units.h"
#include "host/drivers/driver.h"
#include "host/drivers/rnbd_fused_reads.h"
#include "host/mapping.h"

static struct mapping_request request_of(const struct invocation *call)
{
    const char *name = option_value(call->line, OPTION_NAME);

    return (struct mapping_request){
        .key = {&call->client, call->tenant, call->operand, name ? NULL : option_host(call->line),
                name},
        .settings = {option_value(call->line, OPTION_PROTOCOL),
                     option_value(call->line, OPTION_MODE), switch_is_on(call, OPTION_DEDICATED)},
        .force = switch_is_on(call, OPTION_FORCE),
        .notify = terminal_plain_note,
        .warn = terminal_plain_note,
    };
}

static int check_host_or_name(struct invocation *call)
{
    if (switch_is_on(call, OPTION_HOST) && switch_is_on(call, OPTION_NAME))
        return usage_error(call, "an attachment has either --host or --name");
    return 0;
}

int fused_reads_option(struct invocation *call, enum fused_reads *wish)
{
    const struct host_protocol *protocol =
        protocol_named(option_value(call->line, OPTION_PROTOCOL));
    bool forbids = switch_is_on(call, OPTION_NO_FUSED_READS);
    struct error cause;

    *wish = forbids ? FUSED_READS_NEVER : FUSED_READS_AUTO;
    if (!switch_is_on(call, OPTION_FUSED_READS))
        return 0;
    if (forbids)
        return usage_error(call, "pass either --fused-reads or --no-fused-reads");
    if (protocol && !protocol->driver->fuses_reads)
        return usage_error(call, "the protocol %s has no fused reads", protocol->name);
    *wish = FUSED_READS_ALWAYS;
    if (rnbd_choose_fused_reads(*wish, running_kernel_release(), &cause) < 0)
        return usage_error(call, "%s", cause.text);
    return 0;
}

static int check_fused_reads(struct invocation *call)
{
    struct error cause;

    if (!option_host_is_this_machine(call->line))
        terminal_note("fused reads hang Linux before 6.12, so check the kernel of %s",
                      option_host(call->line));
    else if (rnbd_choose_fused_reads(FUSED_READS_ALWAYS, running_kernel_release(), &cause) < 0)
        return usage_error(call, "%s; name another with --host", cause.text);
    return 0;
}

int attach_volume(struct invocation *call)
{
    struct mapping_request request = request_of(call);
    const struct host_protocol *protocol = protocol_named(request.settings.protocol);
    AUTO(attachment_done) struct attachment attachment = {0};
    int r = check_host_or_name(call);

    /* A URI may be used on any machine. So the attachment gets a name, and belongs to a host only
     * if --host asks for that. */
    if (protocol && protocol->driver->works_without_host && !switch_is_on(call, OPTION_HOST)) {
        request.key.host = NULL;
        request.key.name = request.key.name ?: request.settings.mode ?: "rw";
    }
    request.settings.fused_reads = switch_is_on(call, OPTION_FUSED_READS);
    if (r == 0 && request.settings.fused_reads)
        r = check_fused_reads(call);
    if (r == 0)
        r = attachment_create(&request.key, &request.settings, &attachment, &call->error);
    if (r < 0)
        return r;
    if (call->json) {
        json_print(attachment.document);
        return 0;
    }
    if (request.key.name && !attachment.created)
        terminal_note("the attachment %s exists already, so this URI may be in use elsewhere",
                      request.key.name);
    attachment.protocol->driver->describe(&request, &attachment, terminal_line);
    return 0;
}

static void print_mapping(const struct invocation *call, const struct mapping *mapping)
{
    json_auto_t *result =
        json_pack("{s:s, s:s, s:I}", "device", mapping->device, "attachment_id",
                  mapping->attachment_id, "size_bytes", (json_int_t)mapping->size_bytes);

    if (call->json)
        json_print(result);
    else
        terminal_line(mapping->device);
}

int map_volume(struct invocation *call)
{
    struct mapping_request request = request_of(call);
    struct mapping mapping = {0};
    int r = traffic_class_parse(option_setting(call->line, OPTION_TRAFFIC_CLASS),
                                &request.traffic_class, &call->error.message);

    r = r ?: fused_reads_option(call, &request.fused_reads);
    r = r ?: mapping_map(&request, &mapping, &call->error);
    if (r == 0)
        print_mapping(call, &mapping);
    return r;
}

int refresh_volume(struct invocation *call)
{
    const struct mapping_request request = request_of(call);
    struct mapping mapping;
    int r = mapping_refresh(&request, &mapping, &call->error);

    if (r == 0)
        return client_fail(&call->error, -ENOENT, "%s is not mapped on this machine",
                           call->operand);
    if (r > 0)
        print_mapping(call, &mapping);
    return r;
}

int follow_growth(struct invocation *call)
{
    const struct mapping_request request = request_of(call);
    char size[SIZE_TEXT_SIZE];
    struct mapping mapping;
    int r = mapping_refresh(&request, &mapping, &call->error);

    if (r < 0)
        return client_add_context(
            &call->error, r,
            "the volume is resized, but a device here still needs `berthctl volume refresh %s`",
            call->operand);
    if (r > 0)
        terminal_note("%s has %s", mapping.device, format_size(size, mapping.size_bytes));
    return 0;
}

/* The host has no attachment. If the volume has a named one, the user probably meant that, and has
 * to be told that its credential still works. */
static int refuse_named(struct invocation *call, const struct attachment_key *key, int result)
{
    json_auto_t *attachments = NULL;
    struct client_error ignored;
    const json_t *attachment;
    size_t index;

    client_list(&call->client,
                CLIENT_PATH("tenants", key->tenant, "volumes", key->volume, "attachments"),
                &attachments, &ignored);
    json_array_foreach (attachments, index, attachment) {
        const char *name = json_optional_text(attachment, "name");
        if (name)
            return client_fail(&call->error, -ENOENT,
                               "%s is not attached to host %s, but has a named attachment; end "
                               "that with --name %s",
                               key->volume, key->host, name);
    }
    return result;
}

static int release(struct invocation *call,
                   int (*step)(const struct mapping_request *, struct client_error *))
{
    const struct mapping_request request = request_of(call);
    int r = check_host_or_name(call);

    if (r == 0)
        r = step(&request, &call->error);
    if ((r == 0 || r == -ENOENT) && step == mapping_detach && !request.key.name &&
        !switch_is_on(call, OPTION_HOST))
        r = refuse_named(call, &request.key, r);
    if (r == 0 && request.key.name)
        terminal_note("nothing to do: %s has no attachment %s", request.key.volume,
                      request.key.name);
    else if (r == 0)
        terminal_note("nothing to do: %s is not attached to host %s", request.key.volume,
                      request.key.host);
    return r;
}

static int detach_all(struct invocation *call)
{
    const struct mapping_request request = request_of(call);

    if (call->line->given & (WITH(HOST) | WITH(NAME)))
        return usage_error(call, "--all goes with neither --host nor --name");
    int r = mapping_detach_all(&request, &call->error);
    if (r == 0)
        terminal_note("nothing to do: %s has no attachments", call->operand);
    return r;
}

int detach_volume(struct invocation *call)
{
    return switch_is_on(call, OPTION_ALL) ? detach_all(call) : release(call, mapping_detach);
}

int unmap_volume(struct invocation *call)
{
    return release(call, mapping_unmap);
}
