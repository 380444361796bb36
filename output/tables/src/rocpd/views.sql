-- The views that rocpd's readers use, with their columns. Ids are unique within one of our files,
-- but `rocpd merge` keeps a file's views for rows from several, so joins also compare the guid.

CREATE VIEW processes AS
SELECT
    n.id AS nid, n.machine_id, n.system_name, n.hostname, n.release AS system_release,
    n.version AS system_version, p.guid, p.ppid, p.pid, p.init, p.start, p.end, p.fini, p.command,
    json_extract(p.extdata, '$.rank') AS rank
FROM rocpd_info_process AS p
INNER JOIN rocpd_info_node AS n ON n.id = p.nid AND n.guid = p.guid;

CREATE VIEW threads AS
SELECT
    n.id AS nid, n.machine_id, n.system_name, n.hostname, n.release AS system_release,
    n.version AS system_version, p.guid, p.ppid, p.pid, t.tid, t.start, t.end, t.name
FROM rocpd_info_thread AS t
INNER JOIN rocpd_info_process AS p ON p.id = t.pid AND p.guid = t.guid
INNER JOIN rocpd_info_node AS n ON n.id = t.nid AND n.guid = t.guid;

CREATE VIEW code_objects AS
SELECT
    c.id, c.guid, c.nid, p.pid, a.absolute_index AS agent_abs_index, c.uri, c.load_base,
    c.load_size, c.load_delta, c.storage_type AS storage_type_str,
    json_extract(c.extdata, '$.size') AS code_object_size,
    json_extract(c.extdata, '$.storage_type') AS storage_type,
    json_extract(c.extdata, '$.memory_base') AS memory_base,
    json_extract(c.extdata, '$.memory_size') AS memory_size
FROM rocpd_info_code_object AS c
INNER JOIN rocpd_info_process AS p ON p.id = c.pid AND p.guid = c.guid
LEFT JOIN rocpd_info_agent AS a ON a.id = c.agent_id AND a.guid = c.guid;

CREATE VIEW kernel_symbols AS
SELECT
    s.id, s.guid, s.nid, p.pid, s.code_object_id, s.kernel_name, s.display_name, s.kernel_object,
    s.kernarg_segment_size, s.kernarg_segment_alignment, s.group_segment_size,
    s.private_segment_size, s.sgpr_count, s.arch_vgpr_count, s.accum_vgpr_count,
    json_extract(s.extdata, '$.size') AS kernel_symbol_size,
    json_extract(s.extdata, '$.kernel_id') AS kernel_id,
    json_extract(s.extdata, '$.kernel_code_entry_byte_offset') AS kernel_code_entry_byte_offset,
    json_extract(s.extdata, '$.formatted_kernel_name') AS formatted_kernel_name,
    json_extract(s.extdata, '$.demangled_kernel_name') AS demangled_kernel_name,
    json_extract(s.extdata, '$.truncated_kernel_name') AS truncated_kernel_name,
    json_extract(s.extdata, '$.kernel_address.handle') AS kernel_address
FROM rocpd_info_kernel_symbol AS s
INNER JOIN rocpd_info_process AS p ON p.id = s.pid AND p.guid = s.guid;

CREATE VIEW regions AS
SELECT
    r.id, r.guid, c.string AS category, n.string AS name, r.nid, p.pid, t.tid, r.start, r.end,
    r.end - r.start AS duration, r.event_id, e.stack_id, e.parent_stack_id,
    e.correlation_id AS corr_id, e.extdata, e.call_stack, e.line_info
FROM rocpd_region AS r
INNER JOIN rocpd_event AS e ON e.id = r.event_id AND e.guid = r.guid
INNER JOIN rocpd_string AS c ON c.id = e.category_id AND c.guid = r.guid
INNER JOIN rocpd_string AS n ON n.id = r.name_id AND n.guid = r.guid
INNER JOIN rocpd_info_process AS p ON p.id = r.pid AND p.guid = r.guid
INNER JOIN rocpd_info_thread AS t ON t.id = r.tid AND t.guid = r.guid;

CREATE VIEW region_args AS
SELECT r.id, r.guid, r.nid, r.pid, a.type, a.name, a.value
FROM regions AS r
INNER JOIN rocpd_arg AS a ON a.event_id = r.event_id AND a.guid = r.guid;

CREATE VIEW samples AS
SELECT
    s.id, s.guid, c.string AS category, n.string AS name, k.nid, p.pid, t.tid, s.timestamp,
    s.event_id, e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id, e.extdata,
    e.call_stack, e.line_info
FROM rocpd_sample AS s
INNER JOIN rocpd_event AS e ON e.id = s.event_id AND e.guid = s.guid
INNER JOIN rocpd_track AS k ON k.id = s.track_id AND k.guid = s.guid
INNER JOIN rocpd_string AS c ON c.id = e.category_id AND c.guid = s.guid
INNER JOIN rocpd_string AS n ON n.id = k.name_id AND n.guid = s.guid
INNER JOIN rocpd_info_process AS p ON p.id = k.pid AND p.guid = s.guid
INNER JOIN rocpd_info_thread AS t ON t.id = k.tid AND t.guid = s.guid;

CREATE VIEW sample_regions AS
SELECT
    id, guid, category, name, nid, pid, tid, timestamp AS start, timestamp AS "end", 0 AS duration,
    event_id, stack_id, parent_stack_id, corr_id, extdata, call_stack, line_info
FROM samples;

CREATE VIEW regions_and_samples AS
SELECT * FROM regions -- noqa: AM04
UNION ALL
SELECT * FROM sample_regions;

CREATE VIEW kernels AS
SELECT
    k.id, k.guid, t.tid, c.string AS category, r.string AS region, s.display_name AS name, k.nid,
    p.pid, a.absolute_index AS agent_abs_index, a.logical_index AS agent_log_index,
    a.type_index AS agent_type_index, a.type AS agent_type, s.code_object_id, k.kernel_id,
    k.dispatch_id, k.stream_id, k.queue_id, q.name AS queue, m.name AS stream, k.start, k.end,
    k.end - k.start AS duration, k.grid_size_x AS grid_x, k.grid_size_y AS grid_y,
    k.grid_size_z AS grid_z, k.workgroup_size_x AS workgroup_x, k.workgroup_size_y AS workgroup_y,
    k.workgroup_size_z AS workgroup_z, k.group_segment_size AS lds_size,
    k.private_segment_size AS scratch_size, s.arch_vgpr_count AS vgpr_count, s.accum_vgpr_count,
    s.sgpr_count, s.group_segment_size AS static_lds_size,
    s.private_segment_size AS static_scratch_size, e.stack_id, e.parent_stack_id,
    e.correlation_id AS corr_id
FROM rocpd_kernel_dispatch AS k
INNER JOIN rocpd_event AS e ON e.id = k.event_id AND e.guid = k.guid
INNER JOIN rocpd_string AS c ON c.id = e.category_id AND c.guid = k.guid
INNER JOIN rocpd_string AS r ON r.id = k.region_name_id AND r.guid = k.guid
INNER JOIN rocpd_info_kernel_symbol AS s ON s.id = k.kernel_id AND s.guid = k.guid
INNER JOIN rocpd_info_process AS p ON p.id = k.pid AND p.guid = k.guid
INNER JOIN rocpd_info_thread AS t ON t.id = k.tid AND t.guid = k.guid
LEFT JOIN rocpd_info_agent AS a ON a.id = k.agent_id AND a.guid = k.guid
LEFT JOIN rocpd_info_queue AS q ON q.id = k.queue_id AND q.guid = k.guid
LEFT JOIN rocpd_info_stream AS m ON m.id = k.stream_id AND m.guid = k.guid;

CREATE VIEW memory_copies AS
SELECT
    k.id, k.guid, c.string AS category, k.nid, p.pid, t.tid, k.start, k.end,
    k.end - k.start AS duration, n.string AS name, r.string AS region_name, k.stream_id, k.queue_id,
    m.name AS stream_name, q.name AS queue_name, k.size, d.name AS dst_device,
    d.absolute_index AS dst_agent_abs_index, d.logical_index AS dst_agent_log_index,
    d.type_index AS dst_agent_type_index, d.type AS dst_agent_type, k.dst_address,
    s.name AS src_device, s.absolute_index AS src_agent_abs_index,
    s.logical_index AS src_agent_log_index, s.type_index AS src_agent_type_index,
    s.type AS src_agent_type, k.src_address, e.stack_id, e.parent_stack_id,
    e.correlation_id AS corr_id
FROM rocpd_memory_copy AS k
INNER JOIN rocpd_event AS e ON e.id = k.event_id AND e.guid = k.guid
INNER JOIN rocpd_string AS c ON c.id = e.category_id AND c.guid = k.guid
INNER JOIN rocpd_string AS n ON n.id = k.name_id AND n.guid = k.guid
INNER JOIN rocpd_info_process AS p ON p.id = k.pid AND p.guid = k.guid
INNER JOIN rocpd_info_thread AS t ON t.id = k.tid AND t.guid = k.guid
LEFT JOIN rocpd_string AS r ON r.id = k.region_name_id AND r.guid = k.guid
LEFT JOIN rocpd_info_agent AS d ON d.id = k.dst_agent_id AND d.guid = k.guid
LEFT JOIN rocpd_info_agent AS s ON s.id = k.src_agent_id AND s.guid = k.guid
LEFT JOIN rocpd_info_queue AS q ON q.id = k.queue_id AND q.guid = k.guid
LEFT JOIN rocpd_info_stream AS m ON m.id = k.stream_id AND m.guid = k.guid;

CREATE VIEW memory_allocations AS
SELECT
    k.id, k.guid, c.string AS category, k.nid, p.pid, t.tid, k.start, k.end,
    k.end - k.start AS duration, k.type, k.level, a.name AS agent_name,
    a.absolute_index AS agent_abs_index, a.logical_index AS agent_log_index,
    a.type_index AS agent_type_index, a.type AS agent_type, k.address, k.size, k.queue_id,
    q.name AS queue_name, k.stream_id, m.name AS stream_name, e.stack_id, e.parent_stack_id,
    e.correlation_id AS corr_id
FROM rocpd_memory_allocate AS k
INNER JOIN rocpd_event AS e ON e.id = k.event_id AND e.guid = k.guid
INNER JOIN rocpd_string AS c ON c.id = e.category_id AND c.guid = k.guid
INNER JOIN rocpd_info_process AS p ON p.id = k.pid AND p.guid = k.guid
INNER JOIN rocpd_info_thread AS t ON t.id = k.tid AND t.guid = k.guid
LEFT JOIN rocpd_info_agent AS a ON a.id = k.agent_id AND a.guid = k.guid
LEFT JOIN rocpd_info_queue AS q ON q.id = k.queue_id AND q.guid = k.guid
LEFT JOIN rocpd_info_stream AS m ON m.id = k.stream_id AND m.guid = k.guid;

CREATE VIEW scratch_memory AS
SELECT
    a.id, a.guid, a.nid, a.pid, a.type AS operation, a.agent_name, a.agent_abs_index,
    a.agent_log_index, a.agent_type_index, a.agent_type, a.queue_id, a.tid,
    json_extract(k.extdata, '$.flags') AS alloc_flags, a.start, a.end, a.duration, a.size,
    a.address, a.corr_id AS correlation_id, a.stack_id, a.parent_stack_id, a.corr_id, a.category,
    e.extdata AS event_extdata
FROM memory_allocations AS a
INNER JOIN rocpd_memory_allocate AS k ON k.id = a.id AND k.guid = a.guid
INNER JOIN rocpd_event AS e ON e.id = k.event_id AND e.guid = a.guid
WHERE a.level = 'SCRATCH'
ORDER BY a.start;

-- Totals and averages are in microseconds.
CREATE VIEW top_kernels AS
SELECT
    name, count(*) AS total_calls, sum(duration) / 1000.0 AS total_duration,
    avg(duration) / 1000.0 AS average,
    100.0 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM kernels
GROUP BY name
ORDER BY total_duration DESC;

CREATE VIEW top AS
SELECT
    name, count(*) AS total_calls, sum(duration) / 1000.0 AS total_duration,
    avg(duration) / 1000.0 AS average,
    100.0 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM (
    SELECT name, duration FROM kernels
    UNION ALL
    SELECT name, duration FROM memory_copies
    UNION ALL
    SELECT name, duration FROM regions
)
GROUP BY name
ORDER BY total_duration DESC;

CREATE VIEW busy AS
WITH work AS (
    SELECT k.agent_id, k.guid, k.start, k.end FROM rocpd_kernel_dispatch AS k
    UNION ALL
    SELECT k.dst_agent_id, k.guid, k.start, k.end FROM rocpd_memory_copy AS k
)

SELECT
    w.agent_id, a.type, sum(w.end - w.start) AS GpuTime, wall.time AS WallTime,
    1.0 * sum(w.end - w.start) / wall.time AS Busy
FROM work AS w
INNER JOIN rocpd_info_agent AS a ON a.id = w.agent_id AND a.guid = w.guid
CROSS JOIN (SELECT max(work.end) - min(work.start) AS time FROM work) AS wall
GROUP BY w.agent_id, w.guid;
