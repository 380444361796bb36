//! The `rocpd_info_` tables, which describe what records refer to.

use super::{Events, Process};
use crate::value::values;
use hsatrace_capture::catalog::KernelId;
use hsatrace_capture::event::Counts;
use hsatrace_output::{agent_json, kernel_json, spelling, summary};
use std::collections::BTreeSet;
use std::io;

pub fn write(process: Process, events: [&Events; 2], counts: &Counts) -> io::Result<()> {
    let (source, catalog) = (process.source, process.source.catalog);
    let own = &catalog.process;
    let start = own.start_ns.wrapping_add(source.seat.shift_ns);
    let end = events.iter().map(|events| events.latest_ns).fold(start, u64::max);

    // Here `pid` is the process's own, where other tables have the id of this row.
    let mut description = summary::description(source.capture, counts);
    description["shift_ns"] = source.seat.shift_ns.into();
    let (command, description) = (own.command.join(" "), description.to_string());
    let (id, node) = (process.id(own.pid), process.rocpd.nodes.get(&own.host).copied());
    process.rocpd.database.insert(
        &process.rocpd.table("info_process"),
        "id, nid, ppid, pid, init, fini, start, end, command, extdata",
        &values![id, node, own.parent_pid, own.pid, start, end, start, end, &command, &description],
    )?;

    for &tid in BTreeSet::from_iter(events.iter().flat_map(|events| &events.threads)) {
        let name = catalog.threads.get(&tid).map(|thread| &thread.name);
        let thread = values![process.id(tid), own.parent_pid, tid, name];
        process.insert("info_thread", "id, ppid, tid, name", &thread)?;
    }
    for agent in catalog.agents.values() {
        let (kind, details) = (spelling::agent_type(agent.kind), agent_json(agent).to_string());
        let numbers = values![process.id(agent.id.0), agent.node, agent.id.0, agent.index, 0_u32];
        let names = values![kind, &agent.name, &agent.model, &agent.vendor, &agent.product];
        process.insert(
            "info_agent",
            "id, absolute_index, logical_index, type_index, uuid, type, name, model_name, \
             vendor_name, product_name, user_name, extdata",
            &[&numbers[..], &names, &values![&agent.product, &details]].concat(),
        )?;
    }
    for object in catalog.code_objects.values() {
        let storage = if object.uri.starts_with("file:") { "FILE" } else { "MEMORY" };
        let (id, agent) = (process.id(object.id.0), object.agent.map(|it| process.id(it.0)));
        let (base, size, delta) = (object.load_base, object.load_size, object.load_delta);
        process.insert(
            "info_code_object",
            "id, agent_id, uri, load_base, load_size, load_delta, storage_type",
            &values![id, agent, &object.uri, base, size, delta, storage],
        )?;
    }
    Ok(())
}

pub fn kernel(process: Process, id: KernelId) -> io::Result<()> {
    let (kernel, name) = (process.source.kernel(id), process.source.kernel_name(id));
    let object = process.id(kernel.code_object.unwrap_or_default().0);
    let details = kernel_json(process.source, id).to_string();
    let names = values![process.id(id.0), object, &kernel.symbol, name, kernel.address, &details];
    let sizes = values![kernel.kernarg_bytes, kernel.static_lds_bytes, kernel.static_scratch_bytes];
    process.insert(
        "info_kernel_symbol",
        "id, code_object_id, kernel_name, display_name, kernel_object, extdata, \
         kernarg_segment_size, group_segment_size, private_segment_size, sgpr_count, \
         arch_vgpr_count, accum_vgpr_count",
        &[&names[..], &sizes, &values![kernel.sgprs, kernel.vgprs, kernel.accum_vgprs]].concat(),
    )
}
