PRAGMA journal_mode = OFF;

-- A kernel's name can be kilobytes long, so it is stored once.
CREATE TABLE kernel_names (id INTEGER PRIMARY KEY, name TEXT);

CREATE TABLE kernel_rows (
    name_id INTEGER, host TEXT, pid INTEGER, rank INTEGER, thread INTEGER, correlation INTEGER,
    start_ns INTEGER, end_ns INTEGER, duration_ns INTEGER,
    submit_ns INTEGER, status TEXT, gpu INTEGER, stream INTEGER, marker INTEGER,
    queue INTEGER, dispatch INTEGER, grid_x INTEGER, grid_y INTEGER, grid_z INTEGER,
    workgroup_x INTEGER, workgroup_y INTEGER, workgroup_z INTEGER,
    lds_bytes INTEGER, scratch_bytes INTEGER, vgprs INTEGER, accum_vgprs INTEGER, sgprs INTEGER,
    graph INTEGER, graph_launch INTEGER, class TEXT
);

CREATE VIEW kernels AS SELECT
    (
        SELECT kernel_names.name FROM kernel_names
        WHERE kernel_names.id = kernel_rows.name_id
    ) AS name,
    host, pid, rank, thread, correlation, start_ns, end_ns, duration_ns,
    submit_ns, status, gpu, stream, marker,
    queue, dispatch, grid_x, grid_y, grid_z, workgroup_x, workgroup_y, workgroup_z,
    lds_bytes, scratch_bytes, vgprs, accum_vgprs, sgprs, graph, graph_launch, class
FROM kernel_rows;

CREATE TABLE copies (
    direction TEXT, host TEXT, pid INTEGER, rank INTEGER, thread INTEGER, correlation INTEGER,
    start_ns INTEGER, end_ns INTEGER, duration_ns INTEGER,
    submit_ns INTEGER, status TEXT, gpu INTEGER, stream INTEGER, marker INTEGER,
    bytes INTEGER, method TEXT, source_gpu INTEGER, destination_gpu INTEGER
);

CREATE TABLE calls (
    name TEXT, host TEXT, pid INTEGER, rank INTEGER, thread INTEGER, correlation INTEGER,
    start_ns INTEGER, end_ns INTEGER, duration_ns INTEGER,
    domain TEXT, result TEXT, arguments TEXT
);

CREATE TABLE markers (
    name TEXT, host TEXT, pid INTEGER, rank INTEGER, thread INTEGER, correlation INTEGER,
    start_ns INTEGER, end_ns INTEGER, duration_ns INTEGER,
    kind TEXT, depth INTEGER
);
