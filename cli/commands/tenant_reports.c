#include "cli/commands/tenant_reports.h"

#include "cli/core/request.h"

int show_capacity(struct invocation *call)
{
    static const struct column columns[] = {
        {"POOL", .key = "pool"},
        {"REFLINKS", .key = "reflinks"},
        {"THIN", "thin_bytes", .format = CELL_SIZE},
        {"THICK", "thick_bytes", .format = CELL_SIZE},
        {"SMALLEST", "min_volume_bytes", .format = CELL_SIZE},
        {"LARGEST", "max_volume_bytes", .format = CELL_SIZE},
        {0},
    };
    struct client_path path = CLIENT_PATH("tenants", call->operand, "capacity");

    return request_list(call, CLIENT_QUERY(path, "pool", option_value(call->line, OPTION_POOL)),
                        columns);
}

int show_metering(struct invocation *call)
{
    static const struct column columns[] = {
        {"TENANT", .key = "tenant"},
        {"ID", .key = "tenant_id"},
        {"VOLUME-GIB-HOURS", "volume_byte_hours", .format = CELL_GIB},
        {"SNAPSHOT-GIB-HOURS", "snapshot_byte_hours", .format = CELL_GIB},
        {"READS", .key = "read_operations"},
        {"READ", "read_bytes", .format = CELL_SIZE},
        {"WRITES", .key = "write_operations"},
        {"WRITTEN", "write_bytes", .format = CELL_SIZE},
        {"DELETED", .key = "deleted_at"},
        {0},
    };

    return call->operand
               ? request_show(call, CLIENT_PATH("tenants", call->operand, "metering"), columns)
               : request_list(call, CLIENT_PATH("metering"), columns);
}
