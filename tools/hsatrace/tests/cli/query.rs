//! `hsatrace query`.

use crate::sandbox::Sandbox;
use crate::training::{Training, US, json};
use serde_json::json;

fn job() -> Sandbox {
    let (sandbox, mut training) = (Sandbox::new(), Training { ranks: 2, ..Training::default() });
    training.symbols[1] = "=cmd|'\"x\",\n\x1b[2J'; DROP TABLE calls.kd";
    training.write(&sandbox);
    sandbox
}

#[test]
fn every_table_can_be_read_and_joined() {
    let sandbox = job();
    for (table, rows) in [("kernels", 1040), ("copies", 80), ("Calls", 1202), ("markers", 80)] {
        let found = json(&sandbox, &format!("query 'SELECT count(*) AS n FROM {table};'"));
        assert_eq!(found, json!([{"n": rows}]), "{table}");
    }
    let sql = "SELECT k.name, c.name, m.name, sum(k.duration_ns) AS ns, k.grid_x, k.vgprs, k.status, k.graph, k.class
        FROM kernels k JOIN calls c USING (host, pid, correlation)
        JOIN markers m ON m.pid = k.pid AND m.correlation = k.marker
        WHERE k.rank = 1 AND m.name = 'step 7' GROUP BY 1 ORDER BY ns DESC LIMIT 1";
    let expected = json!([{
        "name": "gemm", "name:2": "hipLaunchKernel", "name:3": "step 7",
        "ns": 1600 * US, "grid_x": 1024, "vgprs": 32, "status": "TIMED", "graph": null, "class": "compute",
    }]);
    assert_eq!(json(&sandbox, &format!("query hsatrace-out \"{sql}\"")), expected);
    let classes = "query --communication-kernels gemm \"SELECT DISTINCT name FROM kernels WHERE class = 'communication'\"";
    assert_eq!(json(&sandbox, classes), json!([{"name": "gemm"}]));
    let copy = json(
        &sandbox,
        "query 'SELECT direction, bytes, source_gpu, destination_gpu FROM copies LIMIT 1'",
    );
    assert_eq!(
        copy,
        json!([{"direction": "HOST_TO_DEVICE", "bytes": 2 << 20, "source_gpu": null, "destination_gpu": 0}])
    );
}

#[test]
fn names_stay_text_in_every_format() {
    let sandbox = job();
    let query = "query 'SELECT DISTINCT -1 AS n, name FROM kernels WHERE duration_ns = 200000'";
    let print = |format| sandbox.hsatrace(&format!("{query} -f {format}")).expect(0, "").stdout;
    assert_eq!(print("csv"), "n,name\n-1,\"'=cmd|'\"\"x\"\",\n\x1b[2J'; DROP TABLE calls\"\n");
    assert_eq!(
        print("table"),
        " n  name\n-1  =cmd|'\"x\",\u{fffd}\u{fffd}[2J'; DROP TABLE calls\n"
    );
    assert_eq!(json(&sandbox, query)[0]["name"], "=cmd|'\"x\",\n\x1b[2J'; DROP TABLE calls");
}

#[test]
fn a_bad_query_is_refused_with_its_cause() {
    let sandbox = job();
    for (sql, cause) in [
        ("SELECT * FROM kernel", "the tables are kernels"),
        ("SELECT median2(1)", "at offset 7\n"),
        ("SELEKT 1", "syntax error"),
        ("DELETE FROM calls", "can only read"),
        ("VACUUM INTO 'copy.db'", "can only read"),
        ("ATTACH 'other.db' AS other", "can only read"),
        ("SELECT 1; SELECT 2", "ultiple statements"),
        ("hsatrace-out", "the query comes last"),
    ] {
        sandbox.hsatrace(&format!("query \"{sql}\"")).expect(1, cause);
    }
    assert_eq!(sandbox.files(".db"), [""; 0]);
    assert_eq!(json(&sandbox, "query 'PRAGMA table_info(kernels)'")[0]["name"], "name");
    let early_end = "set -o pipefail; \"$HSATRACE\" query 'SELECT * FROM kernels' --csv | head -1";
    assert_eq!(sandbox.shell(early_end).expect(0, "").stderr, "");
}
