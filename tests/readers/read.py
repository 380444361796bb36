"""Reads an export with a reader that is not ours: `read.py READER PATH`.

Prints, as JSON, how many records of each kind it found and how long they took together.
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

Totals = dict[str, list[int]]

FOLDERS = ["kernels", "copies", "calls", "markers"]


def totals_of(run: Callable[[str], tuple[int, int]], sources: dict[str, str]) -> Totals:
    select = 'SELECT count(*), coalesce(sum("end" - start), 0) FROM '
    return {kind: list(run(select + source)) for kind, source in sources.items()}


def open_database(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    views = database.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall()
    for (view,) in views:
        database.execute(f"SELECT * FROM {view}").fetchall()
    return database


def rocpd(path: Path) -> Totals:
    """Finds the tables by their suffix and uses the views, as AMD's `rocpd` does."""
    database = open_database(path)
    [(suffix,)] = database.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
    [(dispatches,)] = database.execute(f"SELECT count(*) FROM rocpd_kernel_dispatch{suffix}")
    [(in_top,)] = database.execute("SELECT sum(total_calls) FROM top_kernels")
    assert dispatches == in_top
    agents = "SELECT json_extract(extdata, '$.simd_count') FROM rocpd_info_agent WHERE type = 'GPU'"
    assert all(simds > 0 for (simds,) in database.execute(agents))
    sources = {
        "kernels": "kernels WHERE agent_type = 'GPU' AND stack_id > 0 AND stream IS NOT NULL",
        "copies": "memory_copies WHERE src_agent_type IS NOT NULL",
        "calls": "regions WHERE category NOT LIKE 'MARKER_%'",
        "markers": "regions_and_samples WHERE json_extract(extdata, '$.message') IS NOT NULL",
    }
    return totals_of(lambda query: database.execute(query).fetchone(), sources)


def rpd(path: Path) -> Totals:
    database = open_database(path)
    sources = {
        "kernels": "kernel",
        "copies": "copyop",
        "calls": "api WHERE domain IN ('hip', 'hsa', 'rccl')",
        "markers": "api WHERE apiName = 'UserMarker'",
    }
    return totals_of(lambda query: database.execute(query).fetchone(), sources)


def duckdb(folder: Path) -> Totals:
    import duckdb

    def source(kind: str) -> str:
        files = f"read_parquet('{folder / kind}/*/*.parquet')"
        return f'(SELECT start_ns AS start, end_ns AS "end", host, rank, process FROM {files})'

    sources = {kind: source(kind) for kind in FOLDERS}
    return totals_of(lambda query: duckdb.sql(query).fetchall()[0], sources)


def pandas(folder: Path) -> Totals:
    import pandas

    frames = {kind: pandas.read_parquet(folder / kind) for kind in FOLDERS}
    assert not any(frame["name"].isna().any() for frame in frames.values())
    return {kind: [len(it), int((it.end_ns - it.start_ns).sum())] for kind, it in frames.items()}


def spark(folder: Path) -> Totals:
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    builder = SparkSession.Builder().master("local[1]").config("spark.ui.enabled", "false")
    session = builder.config("spark.sql.warehouse.dir", str(folder / "warehouse")).getOrCreate()

    def totals(kind: str) -> list[int]:
        frame = session.read.parquet(str(folder / kind)).where(
            "host IS NOT NULL AND name IS NOT NULL"
        )
        return list(frame.selectExpr("count(*)", "coalesce(sum(end_ns - start_ns), 0)").head(1)[0])

    return {kind: totals(kind) for kind in FOLDERS}


def rocprof_json(path: Path) -> Totals:
    [tool] = json.loads(path.read_text(encoding="utf-8"))["rocprofiler-sdk-tool"]
    records, kinds = tool["buffer_records"], tool["strings"]["buffer_records"]
    assert all(kinds[it["kind"]]["operations"][it["operation"]] for it in records["hip_api"])
    lists = {
        "kernels": records["kernel_dispatch"],
        "copies": records["memory_copy"],
        "calls": records["hip_api"] + records["hsa_api"] + records["rccl_api"],
        "markers": records["marker_api"],
    }
    return {
        kind: [len(found), sum(it["end_timestamp"] - it["start_timestamp"] for it in found)]
        for kind, found in lists.items()
    }


def tracelens(path: Path) -> Totals:
    sys.path.insert(0, os.environ["HSA_TEST_TRACELENS"])
    from TraceLens.Reporting.generate_perf_report_rocprof import generate_perf_report_rocprof
    from TraceLens.util import RocprofParser

    with tempfile.TemporaryDirectory() as folder:
        report = generate_perf_report_rocprof(str(path), output_csvs_dir=folder)
    data = RocprofParser.load_rocprof_data(str(path))
    lists = {
        "kernels": RocprofParser.extract_kernel_events(data),
        "copies": RocprofParser.extract_memory_events(data),
        "calls": RocprofParser.extract_api_events(data),
    }
    assert report["kernel_summary"]["Count"].sum() == len(lists["kernels"])
    return {kind: [len(found), sum(it["dur"] for it in found)] for kind, found in lists.items()}


def rpd2tracing(path: Path) -> Totals:
    script = Path(os.environ["HSA_TEST_RPD"]) / "tools/rpd2tracing.py"
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as converted:
        subprocess.run([sys.executable, script, path, converted.name], check=True)
        events = json.load(converted)["traceEvents"]

    def totals(kinds: str) -> list[int]:
        slices = [it for it in events if it.get("ph") == "X"]
        found = [it for it in slices if re.fullmatch(kinds, it["args"]["desc"])]
        return [len(found), sum(round(1000 * float(it["dur"])) for it in found)]

    return {"kernels": totals("KernelExecution"), "copies": totals(r"Copy\w+|FillBuffer")}


READERS = [rocpd, rpd, duckdb, pandas, spark, rocprof_json, tracelens, rpd2tracing]

if __name__ == "__main__":
    [reader] = [it for it in READERS if it.__name__ == sys.argv[1]]
    print(json.dumps(reader(Path(sys.argv[2]))))
