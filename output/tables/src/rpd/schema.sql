-- RPD, schema version 3.

CREATE TABLE rocpd_metadata (id INTEGER PRIMARY KEY, tag TEXT, value TEXT);
CREATE TABLE rocpd_string (id INTEGER PRIMARY KEY, string TEXT);
CREATE TABLE rocpd_ustring (id INTEGER PRIMARY KEY, string TEXT);
CREATE TABLE rocpd_api (
    id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, start INTEGER, "end" INTEGER,
    apiName_id INTEGER, category_id INTEGER, domain_id INTEGER, args_id INTEGER
);
CREATE TABLE rocpd_op (
    id INTEGER PRIMARY KEY, gpuId INTEGER, queueId INTEGER, sequenceId INTEGER, start INTEGER,
    "end" INTEGER, description_id INTEGER, opType_id INTEGER
);
CREATE TABLE rocpd_api_ops (id INTEGER PRIMARY KEY, api_id INTEGER, op_id INTEGER);
CREATE TABLE rocpd_kernelapi (
    api_ptr_id INTEGER PRIMARY KEY, stream TEXT, gridX INTEGER, gridY INTEGER, gridZ INTEGER,
    workgroupX INTEGER, workgroupY INTEGER, workgroupZ INTEGER, groupSegmentSize INTEGER,
    privateSegmentSize INTEGER, kernelName_id INTEGER
);
CREATE TABLE rocpd_copyapi (
    api_ptr_id INTEGER PRIMARY KEY, stream TEXT, size INTEGER, width INTEGER, height INTEGER,
    kind INTEGER, dst TEXT, src TEXT, dstDevice INTEGER, srcDevice INTEGER, sync INTEGER,
    pinned INTEGER
);
CREATE TABLE rocpd_monitor (
    id INTEGER PRIMARY KEY, deviceType TEXT, deviceId INTEGER, monitorType TEXT, start INTEGER,
    "end" INTEGER, value TEXT
);
CREATE TABLE rocpd_counter (id INTEGER PRIMARY KEY, value REAL, op_id INTEGER, name_id INTEGER);
CREATE TABLE rocpd_stackframe (
    id INTEGER PRIMARY KEY, api_ptr_id INTEGER, depth INTEGER, name_id INTEGER
);

INSERT INTO rocpd_metadata (tag, value)
VALUES ('gpu_stride', '1000'), ('pid_stride', '10000000'), ('schema_version', '3');
INSERT INTO rocpd_ustring (id, string) VALUES (0, '');

CREATE VIEW api AS
SELECT
    a.id, a.pid, a.tid, a.start, a.end, d.string AS domain, c.string AS category,
    n.string AS apiName, u.string AS args
FROM rocpd_api AS a
INNER JOIN rocpd_string AS d ON d.id = a.domain_id
INNER JOIN rocpd_string AS c ON c.id = a.category_id
INNER JOIN rocpd_string AS n ON n.id = a.apiName_id
INNER JOIN rocpd_ustring AS u ON u.id = a.args_id;

CREATE VIEW op AS
SELECT
    o.id, o.gpuId, o.queueId, o.sequenceId, o.start, o.end, d.string AS description,
    t.string AS opType
FROM rocpd_op AS o
INNER JOIN rocpd_string AS d ON d.id = o.description_id
INNER JOIN rocpd_string AS t ON t.id = o.opType_id;

CREATE VIEW kernel AS
SELECT
    o.id, o.gpuId, o.queueId, o.sequenceId, o.start, o.end, o.end - o.start AS duration, k.stream,
    k.gridX, k.gridY, k.gridZ, k.workgroupX, k.workgroupY, k.workgroupZ, k.groupSegmentSize,
    k.privateSegmentSize, n.string AS kernelName
FROM rocpd_api_ops AS link
INNER JOIN rocpd_op AS o ON o.id = link.op_id
INNER JOIN rocpd_kernelapi AS k ON k.api_ptr_id = link.api_id
INNER JOIN rocpd_string AS n ON n.id = k.kernelName_id;

CREATE VIEW copy AS
SELECT
    a.id, a.pid, a.tid, a.start, a.end, a.apiName, c.stream, c.size, c.width, c.height, c.kind,
    c.dst, c.src, c.dstDevice, c.srcDevice, c.sync, c.pinned
FROM rocpd_copyapi AS c
INNER JOIN api AS a ON a.id = c.api_ptr_id;

CREATE VIEW copyop AS
SELECT
    o.id, o.gpuId, o.queueId, o.sequenceId, o.start, o.end, o.end - o.start AS duration, c.stream,
    c.size, c.width, c.height, c.kind, c.dst, c.src, c.dstDevice, c.srcDevice, c.sync, c.pinned,
    c.apiName
FROM rocpd_api_ops AS link
INNER JOIN rocpd_op AS o ON o.id = link.op_id
INNER JOIN copy AS c ON c.id = link.api_id;

CREATE VIEW stackframe AS
SELECT a.id, a.apiName, f.depth, n.string AS frame
FROM rocpd_stackframe AS f
INNER JOIN api AS a ON a.id = f.api_ptr_id
INNER JOIN rocpd_string AS n ON n.id = f.name_id;

CREATE VIEW busy AS
WITH wall AS (SELECT max(w.end) - min(w.start) AS time FROM rocpd_op AS w)

SELECT
    o.gpuId, sum(o.end - o.start) AS GpuTime, wall.time AS WallTime,
    1.0 * sum(o.end - o.start) / wall.time AS Busy
FROM rocpd_op AS o
CROSS JOIN wall
GROUP BY o.gpuId;

CREATE VIEW top AS
SELECT
    CASE op.description WHEN '' THEN op.opType ELSE op.description END AS Name,
    count(*) AS TotalCalls, sum(op.end - op.start) / 1000 AS TotalDuration_us,
    avg(op.end - op.start) / 1000.0 AS Ave_us,
    100.0 * sum(op.end - op.start) / sum(sum(op.end - op.start)) OVER () AS Percentage
FROM op
GROUP BY Name
ORDER BY TotalDuration_us DESC;

-- In a job's file, a node is a process, counted from 0 in order of rank.
CREATE VIEW napi AS
SELECT
    a.id, a.pid / 10000000 AS node, a.pid % 10000000 AS pid, a.tid % 10000000 AS tid, a.start,
    a.end, a.domain, a.category, a.apiName, a.args
FROM api AS a;

CREATE VIEW nop AS
SELECT
    o.id, o.gpuId / 1000 AS node, o.gpuId % 1000 AS gpuId, o.queueId, o.sequenceId, o.start, o.end,
    o.description, o.opType
FROM op AS o;
