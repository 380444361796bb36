//! rocpd 3.0.0. Its tools join the tables of several files with `SELECT *`, so order matters.

/// Each table also starts with `id` and `guid`. Columns without a type are integers, and `extdata`
/// and its like hold JSON.
const TABLES: [(&str, &str); 19] = [
    ("string", "string TEXT NOT NULL UNIQUE"),
    (
        "info_node",
        "hash, machine_id TEXT, system_name TEXT, hostname TEXT, release TEXT, version TEXT, \
         hardware_name TEXT, domain_name TEXT",
    ),
    ("info_process", "nid, ppid, pid, init, fini, start, end, command TEXT, environment, extdata"),
    ("info_thread", "nid, ppid, pid, tid, name TEXT, start, end, extdata"),
    (
        "info_agent",
        "nid, pid, type TEXT, absolute_index, logical_index, type_index, uuid, name TEXT, \
         model_name TEXT, vendor_name TEXT, product_name TEXT, user_name TEXT, extdata",
    ),
    ("info_queue", "nid, pid, name TEXT, extdata"),
    ("info_stream", "nid, pid, name TEXT, extdata"),
    (
        "info_pmc",
        "nid, pid, agent_id, target_arch TEXT, event_code, instance_id, name TEXT, symbol TEXT, \
         description TEXT, long_description TEXT, component TEXT, units TEXT, value_type TEXT, \
         block TEXT, expression TEXT, is_constant, is_derived, extdata",
    ),
    (
        "info_code_object",
        "nid, pid, agent_id, uri TEXT, load_base, load_size, load_delta, storage_type TEXT, extdata",
    ),
    (
        "info_kernel_symbol",
        "nid, pid, code_object_id, kernel_name TEXT, display_name TEXT, kernel_object, \
         kernarg_segment_size, kernarg_segment_alignment, group_segment_size, \
         private_segment_size, sgpr_count, arch_vgpr_count, accum_vgpr_count, extdata",
    ),
    ("track", "nid, pid, tid, name_id, extdata"),
    (
        "event",
        "category_id, stack_id, parent_stack_id, correlation_id, call_stack, line_info, extdata",
    ),
    ("arg", "event_id, position, type TEXT, name TEXT, value TEXT, extdata"),
    ("pmc_event", "event_id, pmc_id, value REAL, extdata"),
    ("region", "nid, pid, tid, start, end, name_id, event_id, extdata"),
    ("sample", "track_id, timestamp, event_id, extdata"),
    (
        "kernel_dispatch",
        "nid, pid, tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, end, \
         private_segment_size, group_segment_size, workgroup_size_x, workgroup_size_y, \
         workgroup_size_z, grid_size_x, grid_size_y, grid_size_z, region_name_id, event_id, extdata",
    ),
    (
        "memory_copy",
        "nid, pid, tid, start, end, name_id, dst_agent_id, dst_address, src_agent_id, \
         src_address, size, queue_id, stream_id, region_name_id, event_id, extdata",
    ),
    (
        "memory_allocate",
        "nid, pid, tid, agent_id, type TEXT, level TEXT, start, end, address, size, queue_id, \
         stream_id, event_id, extdata",
    ),
];

/// `guid` is made of hexadecimal digits and hyphens, and `suffix` follows each table's name.
pub fn create(guid: &str, suffix: &str) -> String {
    let column = |column: &str| match column.trim() {
        json @ ("extdata" | "environment" | "call_stack" | "line_info") => {
            // Under rocpd's type, `JSONB`, SQLite tries to read each value as a number.
            format!("{json} TEXT DEFAULT '{{}}'")
        }
        typed if typed.contains(' ') => typed.into(),
        plain => format!("{plain} INTEGER"),
    };
    let tables = TABLES.map(|(name, columns)| {
        let columns = Vec::from_iter(columns.split(',').map(column)).join(", ");
        (name, format!("guid TEXT DEFAULT '{guid}', {columns}"))
    });
    let metadata = ("metadata", "tag TEXT NOT NULL, value TEXT NOT NULL".into());
    let tables = [metadata].into_iter().chain(tables).map(|(name, columns)| {
        format!(
            "CREATE TABLE rocpd_{name}{suffix} (id INTEGER PRIMARY KEY, {columns});
             CREATE VIEW rocpd_{name} AS SELECT * FROM rocpd_{name}{suffix};"
        )
    });
    String::from_iter(tables) + include_str!("views.sql")
}
